import { spawn } from 'node:child_process'
import { once } from 'node:events'
import path from 'node:path'
import { KEY_VARIABLES } from '#lib/providers/vendors.js'

export const CHECKOUT = path.resolve(import.meta.dirname, '../..')
export const BIN = path.join(CHECKOUT, 'bin/run.js')

/** The test runner adds its own loaders to every process that a test spawns, which a user's would not have. */
export const NODE = ['env', '-u', 'NODE_OPTIONS', process.execPath]

/** Runs a command that the kernel lets write only a few blocks to any file, as a full disk would. */
export const SMALL_DISK = ['sh', '-c', 'ulimit -f 8; exec "$@"', 'sh']

/** The environment of a user who has set nothing: no keys, URLs, proxies or test runner's hooks. */
export function cleanEnv(extra = {}) {
  const isOurs = (name) =>
    KEY_VARIABLES.includes(name) ||
    /^(_?TAP|LAMBDA_|OTEL_|NODE_OPTIONS|NODE_EXTRA_CA_CERTS|FORCE_COLOR)|_BASE_URL$|_proxy$/i.test(name)
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !isOurs(name)))
  return { ...env, ...extra }
}

/**
 * Starts the real command, or the installed one at `bin`, with `nodeOptions` as NODE_OPTIONS. `done` returns
 * `{ code, signal, stdout, stderr, json }`.
 */
export function launch(args, { cwd, env, wrapper = [], nodeOptions, bin } = {}) {
  const node = nodeOptions ? ['env', `NODE_OPTIONS=${nodeOptions}`, process.execPath] : NODE
  const [command, ...rest] = [...wrapper, ...(bin ? [bin] : [...node, BIN]), ...args]
  return watch(command, rest, { cwd, env: cleanEnv(env) })
}

/** Starts any program, and returns what `launch` does. */
export function watch(command, args, options) {
  const child = spawn(command, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] })
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text))
  const done = once(child, 'close').then(([code, signal]) => ({
    code,
    signal,
    ...output,
    get json() {
      return JSON.parse(output.stdout)
    },
  }))
  return { child, output, done }
}

export function cli(args, options) {
  return launch(args, options).done
}
