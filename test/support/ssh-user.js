import path from 'node:path'
import { text } from 'node:stream/consumers'
import { connect } from '#lib/remote/ssh/connect.js'
import { scratch } from './run.js'

/** Gives this process a new home with these files, and no agent. */
export function newHome(t, files = {}) {
  const home = scratch(t, files)
  Object.assign(process.env, { HOME: home, XDG_CONFIG_HOME: path.join(home, '.config') })
  delete process.env.SSH_AUTH_SOCK
  return home
}

/** Runs a command over a link, and returns `{ code, stdout, stderr }`. */
export async function runOver(link, argv) {
  const { stdin, stdout, done } = await link.exec(argv)
  stdin.end()
  return { stdout: await text(stdout), ...(await done) }
}

/** Logs in, and returns the HOME there, which tells the test servers apart. */
export async function homeOn(target, options) {
  const link = await connect({ name: 'box', ...target }, options)
  try {
    return (await runOver(link, ['printenv', 'HOME'])).stdout.trim()
  } finally {
    link.close()
  }
}
