import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { readJournal } from 'stepbook'
import { commitAll, gitIn } from '../research/support.js'
import { project } from './project.js'
import { scratch, until } from './run.js'
import { startSshd } from './sshd.js'

/** A machine behind a real sshd. `wipe()` takes it away as a cloud would: its processes, its disk and its address. */
export async function startBox(t, options) {
  const sshd = await startSshd(undefined, options)
  const { root } = sshd.target
  const processes = (text = root) =>
    execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(text))
  const wipe = async () => {
    for (const line of processes()) kill(parseInt(line))
    await sshd.stop()
  }
  t?.teardown(wipe)
  const stays = (id) => {
    const names = fs.existsSync(path.join(root, 'runs')) ? fs.readdirSync(path.join(root, 'runs')) : []
    return names.filter((name) => name.startsWith(`${id}-`)).map((name) => path.join(root, 'runs', name))
  }
  return { ...sshd, root, wipe, processes, stays }
}

export function kill(pid, signal = 'SIGKILL') {
  try {
    process.kill(pid, signal)
  } catch (error) {
    if (error.code !== 'ESRCH') throw error
  }
}

/** A user's committed project, and a home in which these targets are saved. */
export function laptop(t, files, targets, env = {}) {
  const p = project(t, files)
  commitAll(p.cwd)
  const stored = Object.entries(targets).map(([name, { hostKey, ...rest }]) => [
    `.config/stepbook/targets/${name}.json`,
    { v: 1, ...rest, host_key: hostKey },
  ])
  const home = scratch(t, Object.fromEntries(stored))
  const own = { HOME: home, XDG_CONFIG_HOME: path.join(home, '.config'), SSH_AUTH_SOCK: '', ...env }
  const withEnv = (options) => ({ ...options, env: { ...own, ...options?.env } })
  const cli = (args, options) => p.cli(args, withEnv(options))
  const folder = (id) => path.join(p.cwd, '.stepbook/runs', id)
  const records = (id) => readJournal(folder(id))

  /** Runs a command that must succeed. */
  const must = async (args, options) => {
    const result = await cli(args, options)
    if (result.code !== 0) throw new Error(`${args.join(' ')} exited with ${result.code}:\n${result.stderr}`)
    return result
  }
  /** The record that says where the run is, and the run's folder there. */
  const away = async (id) => {
    const handoff = (await records(id)).findLast(({ type, target }) => type === 'handoff' && target)
    return { ...handoff, folder: path.join(handoff.dir, 'runs', id) }
  }
  /** Waits until the journal on the host has a record, since the handoff, that passes the test. */
  const untilThere = async (id, test) => {
    const { folder, seq } = await away(id)
    return until(async () => (await readJournal(folder)).slice(seq).find(test))
  }

  return {
    ...p,
    home,
    cli,
    must,
    folder,
    records,
    away,
    untilThere,
    git: gitIn(p.cwd),
    start: (args, options) => p.start(args, withEnv(options)),
    startUntil: (args, test, options) => p.startUntil(args, test, withEnv(options)),
    handOff: (id, more = [], options) =>
      must(['remote', 'handoff', '--envelope', 'envelope.json', '--target', 'box', '--id', id, ...more], options),
    ended: (id) => untilThere(id, ({ type }) => type === 'end'),
  }
}

/** For a flow's source: `await gate(file)` waits until the test has made that file. */
export const GATE =
  'const gate = async (file, signal) => { while (!fs.existsSync(file)) await wait(20, 0, { signal }) }'

export function stepIds(records) {
  return records.filter(({ type }) => type === 'step').map(({ id }) => id)
}
