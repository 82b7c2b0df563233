import { spawn } from 'node:child_process'
import { once } from 'node:events'
import t from 'tap'
import { BIN, cleanEnv, NODE } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { until } from '../support/run.js'

const onLinux = process.platform === 'linux' ? needs('script') : { skip: 'this needs the script of util-linux' }

/** Runs the flow on a real pseudo-terminal. */
function onTerminal(t, body, env) {
  const { cwd } = project(t, { 'flow.ts': flowOf(body) })
  const command = `exec '${[...NODE, BIN].join("' '")}' --envelope envelope.json`
  const child = spawn('script', ['-qefc', command, '/dev/null'], {
    cwd,
    env: cleanEnv({ TERM: 'xterm', NO_COLOR: '', SHELL: '/bin/sh', ...env }),
  })
  t.teardown(() => child.kill('SIGKILL'))
  let screen = ''
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text))
  return {
    shows: (pattern) => until(() => pattern.test(screen)),
    type: (text) => child.stdin.write(text),
    done: once(child, 'close').then(([code]) => ({ code, screen })),
  }
}

t.test('a terminal gets a spinner with the spend, and colour unless NO_COLOR is set', onLinux, async (t) => {
  const body = `await step('slow', () => wait(600))`
  const [coloured, plain] = await Promise.all([onTerminal(t, body).done, onTerminal(t, body, { NO_COLOR: '1' }).done])
  t.match(plain.screen, /[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏] slow\r\n {2}rounds 0\/1,000 · tool calls/)
  t.match(coloured.screen, /\[32m✓/)
  t.notMatch(plain.screen, /\[\d+m/)
})

t.test(
  'a terminal is asked its questions one at a time, and again after an answer that fails its schema',
  onLinux,
  async (t) => {
    const { shows, type, done } = onTerminal(
      t,
      `return (await Promise.all([ask('n', 'How many?', { schema: z.int() }), ask('ok', 'Sure?', { schema: z.boolean() })])).join()`,
    )
    await shows(/How many\? \(a number\)/)
    type('lots\n')
    await shows(/Sure\? \(yes \/ no\)/)
    type('y\n')
    await shows(/refused.*How many/s)
    type('3\n')
    t.match(await done, { code: 0, screen: '"3,true"' })
  },
)

t.test('at a question, Ctrl-C interrupts and Ctrl-D leaves the run waiting', onLinux, async (t) => {
  for (const [key, status] of [
    ['\x03', /interrupted.*SIGINT/],
    ['\x04', /waiting.*--answer q=VALUE/s],
  ]) {
    const { shows, type, done } = onTerminal(t, `await ask('q', 'Well?')`)
    await shows(/Well\?/)
    type(key)
    t.match((await done).screen, status)
  }
})
