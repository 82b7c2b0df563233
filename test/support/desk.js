// flows/support-desk, as a service that a test can talk to.
import fs from 'node:fs'
import path from 'node:path'
import { createParser } from 'eventsource-parser'
import { CHECKOUT, cleanEnv, NODE, watch } from './cli.js'
import { scratch, until, writeFiles } from './run.js'

/** A copy of the example in a project of its own, so that a test can edit it. */
export function deskCopy(t) {
  const folder = scratch(t, { 'package.json': { type: 'module' } })
  fs.cpSync(path.join(CHECKOUT, 'flows/support-desk'), folder, { recursive: true })
  fs.mkdirSync(path.join(folder, 'node_modules'))
  fs.symlinkSync(CHECKOUT, path.join(folder, 'node_modules/stepbook'))
  return folder
}

export async function startDesk(t, folder, server, env) {
  const envelope = JSON.parse(fs.readFileSync(path.join(folder, 'envelope.json'), 'utf8'))
  writeFiles(folder, { 'envelope.json': { ...envelope, prices: { [server.model]: { input: 10, output: 10 } } } })
  const [command, ...args] = [...NODE, '--import', import.meta.resolve('tsx'), 'server.ts']
  const model = { MODEL: server.model, BASE_URL: server.url, ...server.env }
  const started = watch(command, args, { cwd: folder, env: cleanEnv({ PORT: '0', ...model, ...env }) })
  t.teardown(() => started.child.kill('SIGKILL'))
  await until(() => started.output.stdout.includes('\n') || started.child.exitCode !== null)
  const url = started.output.stdout.trim()
  if (!url) throw new Error(started.output.stderr)
  const call = async (route, options) => (await fetch(url + route, options)).json()
  return {
    ...started,
    url,
    get: call,
    post: (route, body) => call(route, { method: 'POST', body: JSON.stringify(body) }),
  }
}

/** Follows a customer's chat. `of` returns the data of each event of a kind so far. */
export async function openChat(t, { url }, customer) {
  const events = []
  const parser = createParser({ onEvent: ({ event, data }) => events.push({ event, data: JSON.parse(data) }) })
  const controller = new AbortController()
  t.teardown(() => controller.abort())
  const { body } = await fetch(`${url}/chats/${customer}`, { signal: controller.signal })
  const sink = new WritableStream({ write: (text) => parser.feed(text) })
  body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(sink)
    .catch(() => undefined)
  return { of: (kind) => events.filter(({ event }) => event === kind).map(({ data }) => data) }
}
