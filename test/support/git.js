import { execFileSync } from 'node:child_process'
import { scratch } from './run.js'

/** The user's own git, in a folder. */
export function gitAt(cwd) {
  const settings = ['user.name=Ada', 'user.email=ada@example.com', 'protocol.file.allow=always']
  const options = settings.flatMap((setting) => ['-c', setting])
  return (...args) => execFileSync('git', [...options, ...args], { cwd, encoding: 'utf8', stdio: 'pipe' }).trim()
}

export function commitAll(real, message) {
  real('add', '-A')
  real('commit', '-m', message)
}

/** Makes a folder a repository with its files committed, and returns its git. */
export function initRepository(folder) {
  const real = gitAt(folder)
  real('init', '-b', 'main')
  commitAll(real, 'Begin')
  return real
}

/** Commits a new submodule that has these files. */
export function addSubmodule(t, real, name, files) {
  const origin = scratch(t, files)
  initRepository(origin)
  real('submodule', 'add', origin, name)
  real('commit', '-m', `Add ${name}`)
}
