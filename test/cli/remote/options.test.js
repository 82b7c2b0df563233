import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import t from 'tap'
import { transferMeter } from '#lib/cli/remote/options.js'
import { shellWord } from '#lib/formats/phrases.js'
import { CHECKOUT, cleanEnv, NODE } from '../../support/cli.js'
import { needs } from '../../support/programs.js'
import { until } from '../../support/run.js'

const onLinux = process.platform === 'linux' ? needs('script') : { skip: 'this needs the script of util-linux' }
const program = (body) => [
  ...NODE,
  '--input-type=module',
  '-e',
  `import { remoteOptions } from '#lib/cli/remote/options.js'; ${body}`,
]

/** What a transfer shows, given the second and the megabytes done at each report. */
function shownBy(isTerminal, reports) {
  const shown = []
  const screen = { isTerminal, print: (line) => shown.push(line), setFooter: (rows) => isTerminal && shown.push(rows) }
  let seconds
  const meter = transferMeter(screen, () => seconds * 1000)
  for (const [at, done] of reports) {
    seconds = at
    meter('Sending', done * 1e6, 200e6)
  }
  return shown
}

t.test('a log shows only long transfers, and a terminal shows all', async (t) => {
  const reports = (...times) => times.map((at, index) => [at, index * 50])
  t.same(shownBy(false, reports(0, 1, 2, 3, 4)), [])
  t.same(shownBy(false, reports(0, 5, 11, 12, 13)), ['Sending: 100.0 MB of 200.0 MB (50%)'])
  t.same(shownBy(true, reports(0, 0.01, 0.02, 1, 2)), [
    ['Sending: 0 KB of 200.0 MB (0%)'],
    ['Sending: 150.0 MB of 200.0 MB (75%)'],
    [],
  ])
})

t.test('with no terminal nothing is asked, and notes go to stderr unless it is quiet', async (t) => {
  const [command, ...args] = program(`console.log(remoteOptions({}).confirm)
    for (const quiet of [false, true]) remoteOptions({ quiet }).onNote?.('quiet: ' + quiet)`)
  const { stdout, stderr } = spawnSync(command, args, { cwd: CHECKOUT, env: cleanEnv(), encoding: 'utf8' })
  t.same([stdout, stderr], ['undefined\n', 'quiet: false\n'])
})

t.test('on a terminal, only a yes confirms', onLinux, async (t) => {
  const argv = program(`const { confirm } = remoteOptions({ quiet: true }); const answers = []
    for (const n of [0, 1, 2, 3]) answers.push(await confirm('Question ' + n))
    console.log(answers.join())`)
  const options = { cwd: CHECKOUT, env: cleanEnv({ SHELL: '/bin/sh' }) }
  const child = spawn('script', ['-qefc', argv.map(shellWord).join(' '), '/dev/null'], options)
  t.teardown(() => child.kill())
  let screen = ''
  child.stdout.on('data', (chunk) => (screen += chunk))
  const closed = once(child, 'close')
  for (const [index, typed] of ['Yes\n', '\n', 'yesterday\n', '\x04'].entries()) {
    await until(() => screen.includes(`Question ${index}`))
    child.stdin.write(typed)
  }
  await closed
  t.match(screen, /true,false,false,false/)
})
