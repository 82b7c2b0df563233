import fs from 'node:fs'

/** The spelling under which a relative import's file exists, since TypeScript may leave out its ending or write `.js`. */
export function spellingOf(specifier: string, parentURL: string): string | undefined {
  const spellings = [specifier, specifier.replace(/\.(m?)js$/, '.$1ts')].concat(
    ['.ts', '.js', '/index.ts', '/index.js'].map((ending) => specifier + ending),
  )
  return spellings.find((spelling) => isFile(new URL(spelling, parentURL)))
}

function isFile(url: URL): boolean {
  return fs.existsSync(url) && fs.statSync(url).isFile()
}
