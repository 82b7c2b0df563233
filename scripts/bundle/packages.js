// Says which packages are in the bundle, for those who must audit them or pass on their licences.
import fs from 'node:fs'
import path from 'node:path'

/** Writes packages.json and LICENSES.txt, from esbuild's accounts of its builds. */
export function listPackages(metafiles, outdir) {
  const inputs = metafiles.flatMap((metafile) => Object.keys(metafile.inputs))
  const folders = new Set(inputs.flatMap((file) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []))
  const packages = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8'))
    return { name, version, license, path: folder }
  })
  fs.writeFileSync(path.join(outdir, 'packages.json'), `${JSON.stringify(packages, null, 2)}\n`)
  fs.writeFileSync(path.join(outdir, 'LICENSES.txt'), packages.map(noticeOf).join('\n\n'))
}

function noticeOf({ name, license, path: folder }) {
  const file = fs.readdirSync(folder).find((each) => /^licen[cs]e/i.test(each))
  return `${name} (${license})\n\n${file ? fs.readFileSync(path.join(folder, file), 'utf8') : ''}`
}
