import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { readJournal } from 'stepbook'
import { newMark, ProcessTree } from '#lib/process/tree.js'
import { holderOf } from '#lib/run/store/lock.js'
import { launch } from './cli.js'
import { PACE, startLambda } from './lambda-server.js'
import { isRunning } from './processes.js'
import { scratch, until, writeFiles } from './run.js'
import './shifted-clock.js'

const NODE_OPTIONS = `--import ${new URL('./shifted-clock.js', import.meta.url)}`
export const HOUR = 3600

/** A user with a home, a clock and an account at a loopback Lambda Cloud: a new one, or that of another `renter`. */
export async function renter(t, { cloud: shared } = {}) {
  const home = scratch(t, { clock: '0' })
  const clock = path.join(home, 'clock')
  const cloud = shared ?? (await startLambda())
  const mark = newMark()
  t.teardown(async () => {
    await new ProcessTree(mark).end(0)
    if (!shared) await cloud.stop()
  })

  if (!shared) {
    // An instance's shell keeps the same clock, and its cloud-init has finished.
    const programs = {
      'bin/date': `#!/bin/sh\necho $(($(/bin/date +%s) + $(cat ${clock})))`,
      'bin/cloud-init': '#!/bin/sh',
    }
    writeFiles(home, programs)
    for (const name of Object.keys(programs)) fs.chmodSync(path.join(home, name), 0o755)
    cloud.boxEnv = { PATH: `${home}/bin:${path.dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin` }
  }
  const env = {
    ...{ HOME: home, XDG_CONFIG_HOME: path.join(home, 'config'), SSH_AUTH_SOCK: '', SHIFTED_CLOCK: clock, [mark]: '1' },
    ...{ LAMBDA_API_URL: cloud.url, LAMBDA_API_KEY: cloud.key, LAMBDA_API_PACE: String(PACE), no_proxy: '*' },
    ...{ LAMBDA_SSH_USER: os.userInfo().username, LAMBDA_SSH_PORT: String(cloud.port) },
  }
  const config = path.join(home, 'config/stepbook')
  const runs = path.join(config, 'rentals/runs')
  const folder = () => path.join(runs, fs.readdirSync(runs).sort().at(-1))
  const watchdog = () => holderOf(path.join(folder(), 'watchdog'))?.pid
  const start = (args, options = {}) =>
    launch(['remote', ...args], { cwd: home, ...options, env: { ...env, ...options.env }, nodeOptions: NODE_OPTIONS })

  return {
    cloud,
    home,
    config,
    /** The folder, records and watchdog of the newest rental. */
    folder,
    records: () => readJournal(folder()),
    watchdog,
    start,
    remote: (args, options) => start(args, options).done,
    /** Makes this process that user's, for calls to the library. Only one test at a time can do so. */
    become(extra) {
      Object.assign(process.env, env, { NODE_OPTIONS }, extra)
      t.teardown(() => [mark, 'SHIFTED_CLOCK'].forEach((name) => delete process.env[name]))
    },
    skip(seconds) {
      fs.writeFileSync(`${clock}.new`, String(Number(fs.readFileSync(clock, 'utf8')) + seconds))
      fs.renameSync(`${clock}.new`, clock)
    },
    async killWatchdog() {
      const pid = watchdog()
      process.kill(pid, 'SIGKILL')
      await until(() => !isRunning(pid))
    },
    /** The text of every file that Stepbook has written for this user. */
    written() {
      const files = fs.readdirSync(home, { recursive: true, withFileTypes: true }).filter((each) => each.isFile())
      return files.map(({ parentPath, name }) => fs.readFileSync(path.join(parentPath, name), 'utf8')).join('\n')
    },
  }
}
