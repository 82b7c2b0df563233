import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { agent, exec, generate, mapSteps, readJournal, receive, runFlow, sendMessage, sleep, step, z } from 'stepbook'
import { scriptedModel } from 'stepbook/testkit'
import { repo, shell } from 'stepbook/tools'
import { climbing, cutAt, predicting } from '../research/climbing.js'
import { experimentsIn, TOOLS, trying } from '../research/support.js'
import { measureCoverage, openChromium } from '../support/browser.js'
import { modelServer } from '../support/model-server.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { ROOMY, scratch, until, writeFiles } from '../support/run.js'
import { servedProject } from '../support/viewer.js'

const LAPTOP = { width: 1366, height: 650 }
const PHONE = { width: 420, height: 800 }

const FILES = {
  'await.sh': 'await() { until [ -e $1 ] || [ ! -e await.sh ]; do sleep 0.1; done; }',
  'train.ts': flowOf(
    `await step('fit', () => stepbook.exec('train', ['sh', '-c', '. ./await.sh; echo one; await never']))`,
  ),
  'chat.ts': flowOf(`return agent('chat', { prompt: 'Count.' })`),
  'program.mjs': `const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key } = process.env
    const tools = [{ type: 'function', function: { name: 'look_up', parameters: { type: 'object', properties: {} } } }]
    const ask = async (messages) => {
      const body = JSON.stringify({ model: 'any', stream: true, messages, tools })
      await (await fetch(url + '/chat/completions', { method: 'POST', headers: { 'x-api-key': key }, body })).text()
    }
    console.log('Starting up.')
    await ask([{ role: 'user', content: 'Where is my order?' }])`,
}

/** Whether the end of an element's text is on the screen, with nothing over it. It runs in the page. */
function endIsInSight(element) {
  const range = element.ownerDocument.createRange()
  range.selectNodeContents(element)
  const { left, bottom } = [...range.getClientRects()].at(-1)
  return element.contains(element.ownerDocument.elementFromPoint(left + 2, bottom - 2))
}

t.test("a run's page, in Chromium", needs('chromium', 'git', 'bwrap'), async (t) => {
  const { viewer, pidOf, ...p } = await servedProject(t, FILES)
  const browser = await openChromium(scratch(t))
  t.teardown(() => browser.close())
  const page = await browser.newPage({ reducedMotion: 'reduce', viewport: LAPTOP })
  page.setDefaultTimeout(120_000)
  const saveCoverage = await measureCoverage(page)
  const faults = []
  page.on('pageerror', ({ message }) => faults.push(message))

  const dir = path.join(p.cwd, '.stepbook')
  const run = (id, flow, { envelope, ...options } = {}) =>
    runFlow(flow, { id, dir, workspace: p.cwd, envelope: { ...ROOMY, ...envelope }, ...options })
  async function open(id, stepId) {
    await page.goto(`${viewer.url}#/runs/${id}${stepId ? `/steps/${stepId}` : ''}`)
    await page.getByRole('banner').locator('.id', { hasText: id }).waitFor()
  }
  const panel = page.getByRole('region', { name: 'Step', exact: true })
  const flowPanel = page.getByRole('region', { name: 'Flow', exact: true })
  const lines = page.getByRole('treeitem')
  const line = (name) => lines.filter({ has: page.getByText(name, { exact: true }) })
  const status = (text) => page.getByRole('status').getByText(text).waitFor()
  const inSight = (locator) => until(() => locator.evaluate(endIsInSight))
  const found = async (words, count) => {
    await page.getByLabel('Find steps').fill(words)
    await page.getByRole('heading', { name: `${count} found` }).waitFor()
    return lines.locator('.name').allTextContents()
  }
  const diffs = async () => {
    await panel.locator('.diff').first().waitFor()
    return (await panel.locator('.diff pre').allTextContents()).map((text) => text.split('\n').slice(0, -1))
  }

  await t.test('a write shows the lines that it deleted, and an edit the newline that it removed', async (t) => {
    writeFiles(p.cwd, { 'list.txt': 'one\ntwo\nthree\n' })
    const calls = [
      { name: 'repo.write', input: { path: 'list.txt', content: 'one\n2\n' } },
      { name: 'repo.edit', input: { path: 'list.txt', old_text: 'one\n', new_text: 'one' } },
      { name: 'repo.write', input: { path: 'new.txt', content: 'fresh\n' } },
      { name: 'repo.append', input: { path: 'new.txt', content: 'more\n' } },
    ]
    await run('files', () => agent('fix', { prompt: 'Tidy.', tools: [repo.write, repo.edit, repo.append] }), {
      model: scriptedModel([{ calls }, { text: 'Done.' }]),
      envelope: { allowed_tools: calls.map(({ name }) => name) },
    })
    await open('files', 'fix')
    t.strictSame(await diffs(), [
      [' one', '-two', '-three', '+2'],
      ['-one', '+one', '\\ No newline at the end'],
      ['+fresh'],
      ['+more'],
    ])
    t.equal(await panel.locator('figcaption').nth(2).textContent(), 'new.txt a new file')
  })

  await t.test('a write in an older journal is not drawn as a change', async (t) => {
    const records = await readJournal(path.join(p.runs, 'files'))
    const older = records.map((record) => `${JSON.stringify({ ...record, diff: undefined, created: undefined })}\n`)
    writeFiles(p.runs, { 'older/journal.ndjson': older.join('') })
    await open('older', 'fix/repo.write')
    await panel.getByText('what this replaces, if anything, is not recorded').waitFor()
    t.strictSame(await diffs(), [[' one', ' 2']])
  })

  await t.test('a crashed step has run for at least as long as its log was written to', async (t) => {
    p.start(['train.ts', '--envelope', 'envelope.json', '--id', 'crash'])
    await viewer.reaches('crash', 'running', ({ step }) => step === 'fit/train')
    const { log, at } = (await readJournal(path.join(p.runs, 'crash'))).find(({ log }) => log)
    await until(() => fs.existsSync(log) && fs.statSync(log).size > 0)
    process.kill(pidOf('crash'), 'SIGKILL')
    await viewer.reaches('crash', 'crashed')
    fs.utimesSync(log, new Date(), new Date(Date.parse(at) + 35_000))
    await open('crash', 'fit/train')
    await panel.getByRole('log').waitFor()
    t.match(await panel.locator('.facts').textContent(), /≥ 35\.0 s/)
    t.match(await line('fit').textContent(), /≥ \d\d\.\d s$/, 'and so has the step around it')

    fs.rmSync(log)
    await page.reload()
    t.match(await line('train').textContent(), /cut off$/, 'with no log, nothing tells')
  })

  await t.test('a state of the graph leads to its failure, and so does the count of failures', async (t) => {
    const work = (n) => step('work', n, () => (n === 17 ? Promise.reject(new Error('bad row')) : n)).catch(() => 0)
    await run('many', () => Promise.all(Array.from({ length: 300 }, (_, n) => work(n))))
    await open('many')
    await page.getByRole('link', { name: 'work ×300 (1 failed)' }).click()
    await page.waitForURL(/steps/)
    t.match(page.url(), /work%2318$/)
    await panel.getByText('Error: bad row').waitFor()
    await page.getByRole('button', { name: '1 failed' }).click()
    await page.getByRole('heading', { name: '1 found' }).waitFor()
    t.match(await lines.allTextContents(), [/^work#18 bad row/])
  })

  await t.test('a command that exited with 1 is marked as failed, whoever ran it', async (t) => {
    const calls = [{ name: 'shell.exec', input: { command: "printf '\\033[31mred\\033[0m'; exit 3" } }]
    const flow = async () => {
      await exec('lint', ['true'], { sandbox: false })
      await exec('test', ['false'], { sandbox: false })
      await agent('fix', { prompt: 'Try.', tools: [shell.exec] })
    }
    const model = scriptedModel([{ calls }, { text: 'No luck.' }])
    await run('exits', flow, { model, envelope: { allowed_tools: ['shell.exec'] } })
    await open('exits', 'test')
    t.match(await panel.locator('.facts').textContent(), /^failed.*exit 1/)
    t.equal(await line('test').getByRole('img').getAttribute('aria-label'), 'failed')
    await line('fix').click()
    t.equal(await panel.locator('.call').getByRole('img').getAttribute('aria-label'), 'failed')
    t.equal(await panel.locator('.result pre').textContent(), 'Exit code 3.\nred')
    t.strictSame(await found('fail', 2), ['test', 'fix/shell.exec'])
  })

  await t.test('what a command printed reads as its log does, in an error and in a value', async (t) => {
    const print = () => exec('print', ['printf', String.raw`1%%\r\033[31mred\033[0m`], { sandbox: false })
    const check = ({ stdout }) => Promise.reject(Object.assign(new Error(`${stdout} light`), { output: stdout }))
    await run('colours', async () => step('check', await step('build', print), check, { retries: 1 }))
    await open('colours', 'build')
    await panel.locator('.value').getByText('red', { exact: true }).waitFor()
    await line('check').click()
    await panel.getByText('Error: red light').waitFor()
    await panel.locator('.attempts').getByText('red light').waitFor()
    t.notMatch(await page.locator('.run-page').textContent(), /\[31m|1%/)
  })

  await t.test("a step's summary is in the timeline, in its panel and in the search", async (t) => {
    await run('summary', () => step('load', null, (_input, { summarize }) => summarize('Read 12 rows.')))
    await open('summary', 'load')
    t.match(await line('load').textContent(), 'Read 12 rows.')
    await panel.getByText('Read 12 rows.').waitFor()
    t.strictSame(await found('12 rows', 1), ['load'])
  })

  await t.test("a breach's reason finds the step that the envelope rejected", async (t) => {
    const flow = () => step('first', () => 1).then(() => step('second', () => 2))
    const { reason } = await run('breach', flow, { envelope: { max_steps: 1 } })
    await open('breach')
    t.strictSame(await found(reason, 1), ['second'])
    await lines.click()
    await panel.getByText(reason).waitFor()
    t.match(await panel.locator('.facts').textContent(), /^aborted/)
    t.equal(await panel.getByRole('alert').count(), 0)
  })

  await t.test('each climb is shown by name, with the reason for each verdict', async (t) => {
    const turns = [trying('Fifty', cutAt(50)), trying('Broken', predicting('echo no such column >&2; exit 1'))]
    const climb = climbing(t, { turns: [...turns, ...turns], options: { experiments: 2 } })
    const flow = () => mapSteps('both', ['a', 'b'], climb.flow, { concurrency: 1 })
    t.match(
      await runFlow(flow, {
        id: 'climbs',
        dir,
        workspace: climb.workspace,
        model: climb.model,
        envelope: { ...ROOMY, allowed_tools: TOOLS, sandbox: { mode: 'off' } },
      }),
      { status: 'completed' },
    )
    await open('climbs')
    const climbs = flowPanel.locator('.climb')
    await climbs.first().waitFor()
    t.match(await climbs.getByRole('heading').allTextContents(), ['both/0/tune Predict y.', 'both/1/tune Predict y.'])
    t.match(await climbs.first().getByRole('row').allTextContents(), [
      /Fifty.*It gained 0\.1375.*kept/s,
      /Broken.*no such column.*failed/s,
    ])

    await climbs.first().getByRole('link', { name: 'Broken' }).click()
    t.match(await panel.locator('.facts').textContent(), /^failed/)
    await panel.getByText('no such column').first().waitFor()
    t.match(await found('kept', 2), [/climb\/experiment$/, /climb\/experiment$/])
  })

  await t.test("a search tree shows each experiment's parent, and a chart that can be read", async (t) => {
    t.teardown(() => page.setViewportSize(LAPTOP))
    const cuts = [80, 70, 20, 21, 100]
    // Experiments overlap, so each agent acts on its own prompt.
    const answer = ({ messages }) => {
      const cut = /## Experiment: At (\d+)/.exec(JSON.stringify(messages))?.[1]
      if (cut === undefined) return { json: { title: `At ${cuts.shift()}`, plan: '' } }
      return messages.length === 1 ? { calls: [cutAt(cut)] } : 'Done.'
    }
    const options = { experiments: 5, select: 'tree', parallel: 2, minGain: 0.01 }
    const { flow, workspace, model } = climbing(t, { turns: Array(15).fill(answer), options })
    await run('tree', flow, { workspace, model, envelope: { allowed_tools: TOOLS, sandbox: { mode: 'off' } } })
    const experiments = experimentsIn(await readJournal(path.join(p.runs, 'tree'))).sort((a, b) => a.number - b.number)
    t.ok(new Set(experiments.map(({ parent }) => parent)).size > 2, 'it branches')

    await open('tree', 'tune')
    const chart = panel.getByRole('img', { name: 'Chart of validation accuracy' })
    const svg = decodeURIComponent(await chart.getAttribute('src'))
    t.strictSame(
      await panel.locator('.climb .parent').allTextContents(),
      experiments.map(({ parent }) => `on ${parent || 'baseline'}`),
    )
    for (const label of ['baseline', 'least gain that counts', 'built on']) t.match(svg, `>${label}<`)
    const [width, fontSize] = [/viewBox="0 0 (\d+)/, /.*font-size: (\d+)px/s].map((number) => number.exec(svg)[1])
    for (const size of [LAPTOP, PHONE]) {
      await page.setViewportSize(size)
      const box = await chart.boundingBox()
      t.ok(box.x + box.width <= size.width, 'all of it is in the window')
      t.ok((fontSize * box.width) / width >= 10, `its text has 10 px or more at ${size.width} px`)
    }
  })

  await t.test('on a narrow screen, the chosen step opens in sight, and closing it keeps the place', async (t) => {
    t.teardown(() => page.setViewportSize(LAPTOP))
    for (const size of [PHONE, { width: 900, height: 650 }]) {
      await page.setViewportSize(size)
      await open('files')
      await flowPanel.getByText('Done.').waitFor()
      await line('model#2').click()
      await inSight(panel.getByRole('heading', { level: 2 }).getByText('model#2'))
      await inSight(panel.locator('.assistant p'))
      await panel.getByRole('link', { name: 'Close the step' }).click()
      await flowPanel.getByText('Done.').waitFor()
      t.ok(await inSight(line('model#2').locator('.name')))
      t.equal(await page.locator('html').evaluate(({ scrollWidth }) => scrollWidth), size.width)
    }
  })

  await t.test('a live log keeps its last line in sight, and reads as on a terminal', async (t) => {
    const script = String.raw`. ./await.sh; seq 100; await second; seq 101 200
      printf '\033]0;title\007\033]8;;http://x\033\\link\033]8;;\033\\ \033[1mbold\033(B\033[m\007\n'
      printf '10%%\r99%%\r\033[Kok\n1/2\b\b\b2/2\na 0\nb 0\n\033[2A\033[2Ka 1\n\033[2Kb 1\nlast\033[3'; await third; printf 2m`
    const running = run('log', () => exec('build', ['sh', '-c', script], { sandbox: false }))
    await viewer.reaches('log', 'running', ({ step }) => step === 'build')
    await open('log', 'build')
    const log = page.getByRole('log').locator('pre')
    await inSight(log.filter({ hasText: '100' }))
    writeFiles(p.cwd, { second: '' })
    await inSight(log.filter({ hasText: 'last' }))
    t.equal((await log.textContent()).split('200\n')[1], 'link bold\nok\n2/2\na 1\nb 1\nlast')
    for (const size of [PHONE, LAPTOP]) {
      await page.setViewportSize(size)
      await inSight(log)
    }
    writeFiles(p.cwd, { third: '' })
    await running
    await panel.getByText('Output').click()
    t.notMatch(await panel.locator('.value').last().textContent(), '\\u001b')
  })

  await t.test('a live conversation follows new rounds, until the reader scrolls back', async (t) => {
    const next = (n) => writeFiles(p.cwd, { [`verse-${n}`]: '' })
    const talk = async () => {
      for (let n = 1; n <= 4; n++) {
        await generate('think', { prompt: `Verse ${n}.` })
        await step('next', () => until(() => p.has(`verse-${n + 1}`)))
      }
    }
    const verses = [1, 2, 3, 4].map((n) => ({ text: `${'la\n'.repeat(30)}End of verse ${n}.` }))
    const running = run('talk', () => step('sing', talk), { model: scriptedModel(verses) })
    await viewer.reaches('talk', 'running', ({ step }) => step === 'sing/next')
    await open('talk', 'sing')
    await inSight(panel.getByText('End of verse 1.'))
    next(2)
    await inSight(panel.getByText('End of verse 2.'))

    await panel.evaluate((card) => void (card.scrollTop = 0))
    next(3)
    await panel.getByText('End of verse 3.').waitFor()
    next(4)
    await panel.getByText('End of verse 4.').waitFor()
    t.equal(await panel.evaluate(({ scrollTop }) => scrollTop), 0)
    next(5)
    await running
  })

  await t.test(
    'messages that were received, were skipped or wait in the inbox are listed, with wake times',
    async (t) => {
      const flow = async () => {
        await receive('order', { schema: z.object({ id: z.int() }) })
        await Promise.all([sleep('cool-off', 3 * 86_400), receive('cancel', { timeoutSeconds: 7300 })])
      }
      const running = run('mail', flow, { tags: { customer: 'acme' } })
      await viewer.reaches('mail', 'running')
      for (const id of ['seven', 7]) await sendMessage('mail', 'order', { id }, { dir })
      await viewer.reaches('mail', 'running', ({ step }) => step === 'cancel')
      await open('mail')
      await line('cool-off').getByRole('img', { name: 'sleeping' }).waitFor()
      t.match(await line('cool-off').textContent(), /wakes in 3 d/)
      t.match(await line('cancel').textContent(), /for a message.*times out in 2 h/)
      t.equal(await page.getByRole('banner').locator('.tag').textContent(), 'customer=acme')

      await sendMessage('mail', 'note', 'Ring first.', { dir })
      const messages = flowPanel.getByRole('list', { name: 'Messages' }).getByRole('listitem')
      await messages.nth(2).waitFor()
      t.match(await messages.allTextContents(), [
        /skipped.*order.*seven.*expected number/s,
        /received.*order.*7/,
        /unread.*note.*Ring first/,
      ])
      await line('cool-off').click()
      t.match(await panel.locator('time').textContent(), /^at .* \(in 3 d\)$/)
      await viewer.post('/api/runs/mail/interrupt')
      await running
    },
  )

  await t.test('a shared budget shows what all its runs have spent', async (t) => {
    const envelope = { shared_budget: { name: 'team', max_usd: 10 } }
    const spend = (usd) => () => step('pay', () => null, { reserve: { usd } })
    await run('payer', spend(2), { envelope })
    await open('payer')
    const meter = page.getByRole('meter', { name: 'shared: team' })
    t.equal(await meter.getAttribute('aria-valuetext'), '$2.00 of $10.00')
    await run('other-payer', spend(3), { envelope })
    await meter.and(page.locator('[aria-valuetext="$5.00 of $10.00"]')).waitFor()
  })

  /** Starts the command with a model whose one reply stays unfinished until `finish` is called. */
  async function startStreaming(t, id, [first, ...rest], turn) {
    let finish
    const reply = [{ ...turn, endAfter: new Promise((resolve) => (finish = resolve)) }]
    const server = await modelServer(t, { protocol: 'chat', reply, forSdk: true })
    const flags = ['--envelope', 'open.json', '--model', server.model, '--base-url', server.url]
    writeFiles(p.cwd, { 'open.json': { ...ROOMY, allowed_tools: ['look_up'] } })
    p.start([first, '--id', id, ...flags, ...rest])
    await viewer.reaches(id, 'running', ({ step }) => step?.endsWith('/model'))
    return finish
  }

  await t.test('a reply is shown as it streams, and leaves no file behind', async (t) => {
    const turn = { reasoning: 'Start at one.', text: 'One, two, three.' }
    const finish = await startStreaming(t, 'chat', ['chat.ts'], turn)
    await open('chat', 'chat')
    await panel.locator('.streaming').getByText(turn.text).waitFor()
    t.equal(await panel.locator('.streaming .reasoning p').textContent(), turn.reasoning)
    t.equal((await viewer.step('chat', 'chat/model')).status, 'running')

    finish()
    await status('completed')
    await panel.locator('.streaming').waitFor({ state: 'detached' })
    t.equal(await panel.locator('.assistant').textContent(), turn.text)
    t.strictSame(fs.readdirSync(path.join(p.runs, 'chat/replies')), [])
  })

  await t.test("a wrapped program's page has its command, its log and its model calls", async (t) => {
    const turn = { text: 'Let me look.', calls: [{ name: 'look_up', input: { order: 7 } }] }
    const finish = await startStreaming(t, 'wrapped', ['wrap', '--', 'node', 'program.mjs'], turn)
    await open('wrapped')
    await flowPanel.getByText('$ node program.mjs').waitFor()
    await flowPanel.getByRole('log').getByText('Starting up.').waitFor()
    await flowPanel.locator('.streaming').getByText(turn.text).waitFor()
    finish()
    await status('completed')
    await flowPanel.getByText('Where is my order?').waitFor()
    t.equal(await flowPanel.locator('.call h4').textContent(), 'look_uppassed to the program')
    t.match(await line('command').textContent(), /exit 0, 1 round, 1 call/)
  })

  t.strictSame(faults, [], 'no script failed')
  await saveCoverage()
})
