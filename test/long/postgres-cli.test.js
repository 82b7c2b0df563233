import { execFileSync } from 'node:child_process'
import t from 'tap'
import { freePorts } from '../support/ports.js'
import { link, needsPostgres, postgres } from '../support/postgres.js'
import { flowOf, project } from '../support/project.js'
import { until } from '../support/run.js'

const FLOW = flowOf(`const large = await step('large', () => 'x'.repeat(300_000))
  return [large.length, await stepbook.receive('m'), await ask('sure', 'Sure?', { schema: z.boolean() })]`)

t.test('the commands on PostgreSQL', needsPostgres(), async (t) => {
  const server = await postgres(t)
  t.jobs = 2

  function stored(t, files = { 'flow.js': FLOW }) {
    const [p, url] = [project(t, files), server.newDatabase()]
    const printed = []
    const cli = async (...args) => {
      const result = await p.cli([...args, '--store', url])
      printed.push(result.stdout, result.stderr)
      return result
    }
    const assertSecret = () => t.notMatch(printed.join(), new URL(url).password, 'the password was never printed')
    return { p, url, cli, assertSecret, run: (...args) => cli('flow.js', '--envelope', 'envelope.json', ...args) }
  }

  t.test('a run is started, read, sent to, resumed, replayed, forked, cancelled and copied', async (t) => {
    const { p, cli, run, assertSecret } = stored(t)
    t.match(await run('--id', 'one', '--park'), { code: 4, stderr: /send one m=VALUE --store postgresql:\/\/\w+@127/ })
    t.match((await cli('ls')).stdout, /one +flow.js +waiting +m/)
    t.match(await cli('send', 'on', 'm=hi'), { code: 0 })
    t.match(await cli('resume'), { code: 4 })
    t.match(await cli('answer', 'one', 'sure=yes'), { code: 0 })
    t.strictSame((await cli('resume', 'one')).json, [300_000, 'hi', true])

    const input = (await cli('logs', 'one', '--json', '--follow')).stdout
    t.equal(execFileSync('jq', ['-r', 'select(.type=="step") | .id'], { input, encoding: 'utf8' }), 'large\nm\nsure\n')
    t.equal((await cli('show', 'one', 'large', '--json')).json.output.length, 300_000)
    t.match(await cli('show', '--html', 'one.html'), { code: 0 })
    t.match(await cli('replay', 'one'), { code: 0, stdout: /all 3 steps/ })
    t.match(await cli('fork', 'one', '--from', 'sure', '--id', 'two'), { code: 4, stderr: /sure asks/ })
    t.match((await cli('diff', 'one', 'two')).stdout, /sure/)
    t.match(await cli('cancel', 'two'), { code: 0 })
    t.match(await cli('show', 'three'), { code: 2, stderr: /no run "three" in postgresql:.*--store/ })

    t.match(await p.cli(['ls']), { stderr: /no runs/ })
    t.match(await cli('copy', 'one', '--to', '.stepbook'), { code: 0 })
    t.equal(p.read('.stepbook/runs/one/journal.ndjson'), input)
    assertSecret()
  })

  t.test('the viewer lists, follows and answers its runs', async (t) => {
    const { p, url, run } = stored(t)
    const serving = p.start(['serve', '--port', '0', '--store', 'env:RUNS'], { env: { RUNS: url } })
    await run('--id', 'one', '--park')
    await p.cli(['send', 'one', 'm=1', '--store', url])
    const address = new URL(await until(() => serving.output.stdout.trim()))
    const call = async (route, body) => {
      const options = body && { method: 'POST', body: JSON.stringify(body) }
      return (
        await fetch(
          new URL(`/api/runs${route}${route.includes('?') ? '&' : '?'}${address.searchParams}`, address),
          options,
        )
      ).json()
    }
    const list = await call('')
    t.match(list.runs, [{ id: 'one', status: 'waiting' }])
    t.notMatch(JSON.stringify(list), new URL(url).password)
    t.match(await call('/one/step?id=large'), { output: { length: Number } })
    await call('/one/resume', {})
    await until(async () => (await call('/one')).questions.length > 0)
    await call('/one/answer', { step: 'sure', value: true })
    await t.resolves(until(async () => (await call('/one')).status === 'completed'))
    t.match(await call('/none'), { error: { code: 'no_such_run' } })
  })

  t.test('workers that start together on an empty database make its schema once', async (t) => {
    const { p, url, cli, run } = stored(t, { 'flow.js': flowOf('return 1') })
    const workers = [1, 2, 3, 4].map(() => p.start(['worker', '--store', url]))
    await run('--enqueue')
    await until(async () => (await cli('ls', '--json')).json[0].status === 'completed')
    for (const { child, output } of workers) await until(() => output.stderr).then(() => child.kill('SIGTERM'))
    for (const { done } of workers)
      t.match(await done, { code: 0, stderr: /^Working on[^\n]*\n(Run \S+ completed\n)?$/ })
  })

  t.test('a run whose process has died on this machine is resumed without waiting for its lease', async (t) => {
    const { p, url, run } = stored(t, {
      'flow.js': flowOf(
        `if (!fs.existsSync('again')) await step('a', () => 1).then(() => { fs.writeFileSync('again', ''); process.kill(process.pid, 'SIGKILL') })`,
      ),
    })
    t.match(await run('--id', 'one'), { signal: 'SIGKILL' })
    t.match(await p.cli(['resume', 'one', '--store', url]), { code: 0 })
  })

  t.test('a worker ends on SIGTERM though its database is out of reach', async (t) => {
    const { p, url, cli, run } = stored(t, { 'flow.js': flowOf(`await step('slow', () => wait(600_000))`) })
    const through = await link(t, url)
    await run('--enqueue')
    const worker = p.start(['worker', '--store', through.url])
    await until(async () => /slow/.test((await cli('logs')).stdout))
    through.cut()
    worker.child.kill('SIGTERM')
    t.match(await worker.done, { code: 1, stderr: /without handing back/ })
  })

  t.test('what needs a folder is refused with the way round, and so is a server that is not there', async (t) => {
    const { p, url, cli, assertSecret } = stored(t)
    t.match(await cli('show', '--dir', url), { code: 2, stderr: /take a folder/ })
    t.match(await cli('copy', 'one', '--to', ` ${url}`), { code: 2, stderr: /take a folder/ })
    t.match(await cli('remote', 'handoff', '--target', 'box'), { code: 2, stderr: /Start a worker on that machine/ })
    t.match(await cli('sweep', '--envelope', 'envelope.json'), { code: 2, stderr: /--enqueue/ })
    assertSecret()
    const [port] = await freePorts(1)
    const { code, stderr } = await p.cli(['ls', '--store', `postgres://me:hunter2@127.0.0.1:${port}/runs`])
    t.match([code, stderr], [2, /cannot reach postgres:\/\/me@127/])
    t.notMatch(stderr, 'hunter2')
  })
})
