import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { BENCH } from './paths.js'

/** Installs bench/'s own packages, unless each is there at its pinned version. */
export function installPeers() {
  const pinned = Object.entries(manifestIn(BENCH).dependencies)
  if (pinned.every(([name, version]) => installedVersion(name) === version)) return
  console.error('Installing the peers. SQLite may have to be compiled, which takes a few minutes.')
  execFileSync('npm', ['ci', '--no-audit', '--no-fund'], { cwd: BENCH, stdio: ['ignore', 2, 2] })
}

export function installedVersion(name) {
  return manifestIn(path.join(BENCH, 'node_modules', name))?.version
}

export function manifestIn(folder) {
  const file = path.join(folder, 'package.json')
  return fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, 'utf8')) : undefined
}
