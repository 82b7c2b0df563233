import { spawnSync } from 'node:child_process'
import os from 'node:os'
import { installedVersion, manifestIn } from './packages.js'
import { BENCH, CHECKOUT } from './paths.js'

/** The hardware and the versions that the figures belong to, as a Markdown list. */
export function describeMachine({ root, withPeers, postgres }) {
  const cores = `${os.availableParallelism()} cores of ${os.cpus()[0]?.model ?? os.arch()}`
  const memory = `${Math.round(os.totalmem() / 2 ** 30)} GiB`
  const system = `${os.type()} ${os.release().match(/^\d+\.\d+/)}`
  const peers = Object.keys(withPeers ? manifestIn(BENCH).dependencies : {}).filter(installedVersion)
  const versions = [
    `Stepbook ${manifestIn(CHECKOUT).version}`,
    `Node ${process.versions.node}`,
    ...(postgres ? [`PostgreSQL ${postgres.version}`] : []),
    ...peers.map((name) => `${name} ${installedVersion(name)}`),
  ]
  return [
    `- ${cores}, ${memory}, ${system}, ${fileSystemOf(root)}.`,
    `- ${versions.join(', ')}.`,
    `- Measured on ${new Date().toISOString().slice(0, 10)}, in ${Math.round(process.uptime())} s.\n`,
  ].join('\n')
}

function fileSystemOf(folder) {
  const { stdout } = spawnSync('df', ['--output=fstype', folder], { encoding: 'utf8' })
  return stdout?.split('\n')[1] || 'unknown file system'
}
