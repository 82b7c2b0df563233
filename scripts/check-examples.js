// Type-checks each `ts` block of the README and the docs. A block with no imports is a fragment, and is given those of
// Stepbook. What the examples take for granted besides is declared in examples.d.ts.
import { spawnSync } from 'node:child_process'
import fs from 'node:fs'

const FOLDER = '.scratch/examples'
const pages = ['README.md', ...fs.readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))]

const { exports } = JSON.parse(fs.readFileSync('package.json', 'utf8'))
const subpaths = Object.keys(exports).flatMap((key) => (exports[key].types ? `stepbook${key.slice(1)}` : []))
const homes = new Map()
for (const subpath of subpaths) for (const name of Object.keys(await import(subpath))) homes.set(name, subpath)

function importsFor(code) {
  if (/^import /m.test(code)) return ''
  return [...homes]
    .filter(([name]) => !new RegExp(`^(export )?(async )?(const|let|function) ${name}\\b`, 'm').test(code))
    .map(([name, subpath]) => `import { ${name} } from '${subpath}';`)
    .join('')
}

fs.rmSync(FOLDER, { recursive: true, force: true })
fs.mkdirSync(`${FOLDER}/docs`, { recursive: true })
let count = 0
for (const page of pages) {
  const text = fs.readFileSync(page, 'utf8')
  for (const { index, groups } of text.matchAll(/^ *```(ts|typescript)\n(?<code>.*?)^ *```/gms)) {
    // Each line keeps the number that it has on its page.
    const padding = '\n'.repeat(text.slice(0, index).split('\n').length)
    fs.writeFileSync(`${FOLDER}/${page}.${++count}.ts`, importsFor(groups.code) + padding + groups.code)
  }
}
const config = { extends: '../../flows/tsconfig.json', compilerOptions: { rootDir: '../..' } }
fs.writeFileSync(
  `${FOLDER}/tsconfig.json`,
  JSON.stringify({ ...config, include: ['.', '../../scripts/examples.d.ts'] }),
)

const { status, stdout } = spawnSync('node_modules/.bin/tsc', ['-p', FOLDER], { encoding: 'utf8' })
process.stdout.write(stdout.replaceAll(`${FOLDER}/`, '').replace(/\.md\.\d+\.ts\((\d+),(\d+)\)/g, '.md:$1:$2'))
if (status === 0) console.log(`The ${count} examples have the right types.`)
else process.exitCode = 1
