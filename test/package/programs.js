import { execFile } from 'node:child_process'
import path from 'node:path'
import { promisify } from 'node:util'
import { CHECKOUT, cleanEnv } from '../support/cli.js'

/** One of the checkout's own tools. */
export function program(name) {
  return path.join(CHECKOUT, 'node_modules/.bin', name)
}

/** What a command prints. It must succeed. */
export async function output([command, ...args], cwd, env = cleanEnv()) {
  try {
    return (await promisify(execFile)(command, args, { cwd, env, maxBuffer: 1 << 26 })).stdout
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error })
  }
}

/** Runs the user's npm, with their registry and proxy, but without what `npm run` adds for the checkout. */
export function npm(args, cwd, extra = {}) {
  const isOurs = (name) => /^(_?TAP|NODE_OPTIONS$|npm_(package|lifecycle|config_local_prefix))/.test(name)
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !isOurs(name)))
  return output(['npm', ...args], cwd, {
    ...env,
    PATH: env.PATH.replace(/[^:]*\/node_modules\/\.bin:/g, ''),
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    npm_config_update_notifier: 'false',
    // Or node-gyp would download the headers for the optional parts of ssh2.
    npm_config_nodedir: path.resolve(process.execPath, '../..'),
    ...extra,
  })
}
