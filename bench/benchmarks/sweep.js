import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:http'
import path from 'node:path'
import { json } from 'node:stream/consumers'
import { BENCH, CHECKOUT } from '../harness/paths.js'
import { runToEnd } from '../harness/processes.js'
import { interleave } from '../harness/samples.js'
import { measured, under } from '../harness/table.js'

const IN_PROCESS = { cases: 200, flags: ['--in-process', '--max-usd', '10'] }
const SEPARATE = { cases: 20, flags: [] }

/** Runs a command, and then prints the CPU time of the shell and of all its descendants, a line for each. */
const TIMED = ['sh', '-c', '"$@" && times', 'sh']
const GIT = ['git', '-c', 'user.name=bench', '-c', 'user.email=bench@localhost']

export const sweep = {
  title: 'A sweep of one-call cases, in a git repository',

  async measure(lab) {
    const figureOf = await interleave([IN_PROCESS, SEPARATE], 5, (kind) => trial(kind, lab.newFolder()))
    const cpu = ({ cpuSeconds }) => cpuSeconds
    return [
      measured('200 cases with `--in-process` and `--max-usd`, CPU-seconds', figureOf(IN_PROCESS, cpu), under(10)),
      measured('20 cases with a process and a worktree each, CPU-seconds', figureOf(SEPARATE, cpu)),
    ]
  },
}

async function trial({ cases, flags }, cwd) {
  const questions = Array.from({ length: cases }, (_, index) => `Question ${index}`)
  fs.cpSync(path.join(BENCH, 'sweep'), cwd, { recursive: true })
  fs.writeFileSync(path.join(cwd, 'in.ndjson'), questions.map((question) => JSON.stringify({ question })).join('\n'))
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Begin']]) await runToEnd([...GIT, ...args], { cwd })

  const { url, asked, server } = await echoServer()
  const command = [process.execPath, path.join(CHECKOUT, 'bin/run.js'), 'sweep', '--envelope', 'envelope.json']
  const argv = [...TIMED, ...command, '--inputs', 'in.ndjson', '--base-url', url, ...flags]
  const { stdout } = await runToEnd(argv, { cwd }).finally(() => server.close())

  const [results, , descendants] = stdout.split('\n')
  assert.deepEqual(
    JSON.parse(results).map(({ output }) => output),
    questions,
  )
  assert.deepEqual(asked.toSorted(), questions.toSorted())
  const [user, system] = [...descendants.matchAll(/(\d+)m([\d.]+)s/g)].map(([, min, s]) => 60 * min + Number(s))
  return { cpuSeconds: user + system }
}

/** A streaming Chat Completions server that replies with the prompt. */
async function echoServer() {
  const asked = []
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(404).end()
    const [{ content }] = (await json(request)).messages
    asked.push(content)
    const events = [
      { choices: [{ index: 0, delta: { role: 'assistant', content }, finish_reason: 'stop' }] },
      { choices: [], usage: { prompt_tokens: 3, completion_tokens: 3 } },
    ]
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.end(`${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('')}data: [DONE]\n\n`)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { url: `http://127.0.0.1:${server.address().port}/v1`, asked, server }
}
