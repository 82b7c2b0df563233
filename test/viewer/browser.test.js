import fs from 'node:fs'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { ask, readJournal, runFlow, step } from 'stepbook'
import { climbing, cutAt } from '../research/climbing.js'
import { trying } from '../research/support.js'
import { measureCoverage, openChromium } from '../support/browser.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { ROOMY, scratch, until, writeFiles } from '../support/run.js'
import { servedProject } from '../support/viewer.js'

const MARKUP = '</script><script>document.title = "ran"</script><img src="/x" onerror="document.title = 1"><b>bold</b>'

const SHOP = flowOf(
  `await step('prepare', input, () => fs.appendFileSync('prepared', 'x'))
  await stepbook.exec('build', ['sh', 'build.sh'])
  return agent('clerk', { prompt: 'Refund ' + input.order, tools: [refund] })`,
  `export const input = z.object({
    order: z.string().min(3).describe('Its number'),
    copies: z.int().default(2),
    urgent: z.boolean().optional(),
    address: z.object({ country: z.enum(['fr', 'no']) }),
    tags: z.array(z.string()).optional(),
  })
  const refund = stepbook.tool({
    name: 'shop.refund', description: 'Refund.', input: z.object({ dollars: z.number() }), approve: true,
    run: () => ${JSON.stringify(MARKUP)},
  })`,
)
const FILES = {
  'build.sh': `await() { until [ -e $1 ] || [ ! -e build.sh ]; do sleep 0.1; done; }
    printf '0%%\\r\\033[32mfirst\\033[0m\\n'; await more; echo second; await go`,
  'tight.json': { ...ROOMY, max_steps: 1 },
  'pay.ts': flowOf(`const size = await ask('size', 'Which size?', { schema: z.object({ inches: z.int() }) })
    const paid = await step('pay', size, () => Promise.reject(new Error('the line went dead')), { once: true })
    return { size, paid }`),
  'both.ts': flowOf(`await step('lookup', () => fs.readFileSync('table', 'utf8')).catch(() => undefined)
    const train = async (_, { signal }) => { while (!fs.existsSync('trained')) await wait(20, null, { signal }) }
    return Promise.all([ask('ship', 'Ship it?', { schema: z.boolean(), timeoutSeconds: 3700, default: false }), step('train', train)])`),
  'flows/shop/flow.ts': SHOP,
  'flows/shop/envelope.json': { ...ROOMY, model: 'scripted:script.json', allowed_tools: ['shop.refund'] },
  'flows/shop/script.json': [
    { reasoning: 'It is owed.', calls: [{ name: 'shop.refund', input: { dollars: 340 } }] },
    { calls: [{ name: 'shop.refund', input: { dollars: 999, memo: 'all of it\rnone\n\u202e' } }] },
    { text: `Refunded. ${MARKUP}` },
  ],
}

t.test('in Chromium', needs('chromium', 'git'), async (t) => {
  const { viewer, server, pidOf, ...p } = await servedProject(t, FILES, ['--flows', 'flows'])
  const browser = await openChromium(scratch(t))
  t.teardown(() => browser.close())
  // With no graphics card, a spinner that turns takes much of a core.
  const page = await browser.newPage({ reducedMotion: 'reduce' })
  page.setDefaultTimeout(120_000)
  const saveCoverage = await measureCoverage(page)
  const [faults, requests] = [[], []]
  page.on('pageerror', ({ message }) => faults.push(message))
  page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()))
  page.on('request', (request) => requests.push(request))

  const button = (name) => page.getByRole('button', { name, exact: true })
  const status = (text) => page.getByRole('status').getByText(text).waitFor()
  const line = (name) => page.getByRole('treeitem').filter({ has: page.getByText(name, { exact: true }) })
  const panel = page.getByRole('region', { name: 'Step', exact: true })
  const options = { dir: path.join(p.cwd, '.stepbook'), envelope: ROOMY }
  let id

  await t.test('a flow is launched from its form, and a refusal is shown there', async (t) => {
    await page.goto(viewer.url)
    await page.getByText('No runs yet').waitFor()
    await page.getByRole('link', { name: 'Launch a flow' }).first().click()
    await page.getByLabel('order').fill('B')
    await page.getByLabel('country').selectOption('no')
    await page.getByLabel('tags').fill('desk')
    await button('Launch').click()
    t.match(await page.getByRole('alert').textContent(), /^Too small/)
    t.strictSame(fs.readdirSync(p.runs), [], 'it leaves no run behind')

    await page.getByLabel('order').fill('007')
    await button('Launch').click()
    await status('running')
    id = page.url().split('/').at(-1)
    const [{ input }] = await p.records('run')
    t.strictSame(input, { order: '007', copies: 2, address: { country: 'no' }, tags: ['desk'] })
  })

  await t.test('the current step is lit, and its log grows', async (t) => {
    await page.getByRole('region', { name: 'Graph' }).locator('[aria-current=step]', { hasText: 'build' }).click()
    await page.getByRole('log').getByText('first').waitFor()
    t.match(page.url(), `#/runs/${id}/steps/build`)
    writeFiles(p.cwd, { more: '' })
    await page.getByRole('log').getByText('second').waitFor()
    t.equal(await page.getByRole('log').textContent(), 'first\nsecond')
  })

  await t.test('a killed run turns crashed, and is resumed with no finished step repeated', async (t) => {
    process.kill(pidOf(id), 'SIGKILL')
    await status('crashed')
    await page.getByRole('heading', { name: 'Crashed at build' }).waitFor()
    writeFiles(p.cwd, { go: '' })
    await button('Resume').click()
    await status('waiting')
    const segments = await page.getByRole('list', { name: 'Processes' }).getByRole('listitem').allTextContents()
    t.strictSame(segments, ['crashed', 'waiting'])
    t.equal(p.read('prepared'), 'x')
  })

  await t.test('a run that waits stands out in the list, which can be filtered and searched', async (t) => {
    await runFlow(() => step('only', () => 1), { ...options, id: 'other' })
    await page.getByRole('link', { name: 'all runs' }).click()
    const rows = page.locator('tbody tr')
    await rows.nth(1).waitFor()
    t.match(await rows.allTextContents(), [/other.*completed/, /shop.*waiting.*Needs you.*clerk\/approve/])
    await page.keyboard.press('/')
    await page.keyboard.type('no such run')
    await page.getByRole('link', { name: 'Show all runs' }).click()
    await page.getByRole('button', { name: 'waiting' }).click()
    await rows.filter({ hasText: 'other' }).waitFor({ state: 'detached' })
    await rows.getByRole('link').press('Enter')
    await status('waiting')
  })

  await t.test('one call is approved and another denied', async (t) => {
    const question = (text) => page.locator('.question', { hasText: text })
    await question('340').getByRole('button', { name: 'Approve' }).click()
    t.equal(await question('999').locator('pre').textContent(), 'all of it\\u000dnone\n\\u202e', 'nothing is hidden')
    await question('999').getByLabel('tell the model why').fill('Too much.')
    await question('999').getByRole('button', { name: 'Deny' }).click()
    await status('completed')
    const calls = (await readJournal(path.join(p.runs, id))).filter(
      ({ type, kind }) => type === 'step' && kind === 'tool',
    )
    t.strictSame(
      calls.map(({ output, error }) => output ?? error.code),
      [MARKUP, 'denied'],
    )
    t.match(calls[1].error.message, 'Their reason: Too much.')
  })

  async function assertMarkupIsText(t) {
    await panel.getByText('It is owed.').waitFor()
    t.equal(await panel.locator('.result pre').first().textContent(), MARKUP)
    t.equal(await panel.locator('.assistant').textContent(), `Refunded. ${MARKUP}`)
    t.equal(await page.locator('main').locator('script, img, b:text("bold")').count(), 0)
    t.equal(await page.title(), 'completed · shop · Stepbook')
  }

  await t.test("a step has its own address, and <script> in a tool's result stays text", async (t) => {
    await line('clerk').click()
    await page.reload()
    await assertMarkupIsText(t)
  })

  await t.test('a fork starts from the step that is shown', async (t) => {
    await panel.getByText('Fork from this step').click()
    await button('Fork').click()
    await status('waiting')
    t.match(await page.getByRole('banner').textContent(), `fork of ${id}`)
    t.hasStrict(await viewer.read(`/api/runs/${page.url().split('/').at(-1)}`), {
      forked_from: { run: id, step: 'clerk' },
      sittings: [{ ending: 'crashed' }, { ending: 'copied' }, { ending: 'waiting' }],
    })
  })

  await t.test('a run is taken through a question, a breach, an error and a decision', async (t) => {
    await p.cli(['pay.ts', '--envelope', 'tight.json', '--id', 'pay'])
    await page.goto(`${viewer.url}#/runs/pay`)
    await page.getByLabel('inches').fill('27')
    await button('Answer').click()
    await page.getByRole('heading', { name: 'The envelope stopped it at pay' }).waitFor()
    t.equal(await page.getByRole('meter', { name: 'steps' }).getAttribute('aria-valuetext'), '1 of 1')

    writeFiles(p.cwd, { 'tight.json': ROOMY })
    await page.getByText('Continue under a changed envelope').click()
    await page.getByLabel('say why').fill('--it must pay')
    await page.keyboard.press('Enter')
    await page.getByRole('heading', { name: 'Failed at pay' }).getByRole('link').click()
    await panel.getByText('Error: the line went dead').waitFor()
    t.match(await panel.locator('pre').first().textContent(), /^at .*pay\.ts:\d+/)

    await button('Resume').click()
    await page.getByLabel('Its result').fill('{"receipt": 7}')
    await page.keyboard.press('Control+Enter')
    await status('completed')
    t.strictSame((await viewer.step('pay', '')).output.value, { size: { inches: 27 }, paid: { receipt: 7 } })
    t.hasStrict(await viewer.read('/api/runs/pay'), { caps: { max_steps: undefined }, overrides: ['--it must pay'] })
  })

  await t.test('a question beside a running step is marked, and is answered while that runs', async (t) => {
    p.start(['both.ts', '--envelope', 'flows/shop/envelope.json', '--id', 'both'])
    await page.goto(`${viewer.url}#/?status=waiting`)
    const row = page.locator('tbody tr', { hasText: 'both' })
    t.match(await row.textContent(), /running.*Needs you.*ship/)
    await row.getByRole('link').press('Enter')
    await line('ship').getByRole('img', { name: 'waiting' }).waitFor()
    t.match(await page.getByText('It times out').textContent(), /in 1 h\), and then takes No/)
    const pid = pidOf('both')
    await button('Yes').click()
    await line('ship').getByRole('img', { name: 'completed' }).waitFor()
    t.equal(pidOf('both'), pid)
    await button('Interrupt').click()
    await status('interrupted')
    await until(() => pidOf('both') === undefined)
  })

  await t.test('a step whose failure was caught is retried', async (t) => {
    writeFiles(p.cwd, { table: 'prices', trained: '' })
    await line('lookup').click()
    await button('Retry this step').click()
    await status('completed')
    t.equal((await viewer.step('both', 'lookup')).output.value, 'prices')
  })

  await t.test("a sweep's runs are listed together, and a run that is away says how to fetch it", async (t) => {
    const [header] = await readJournal(path.join(p.runs, 'other'))
    const handoff = { seq: 2, type: 'handoff', at: header.at, target: 'gpu', transfer: 'a1', dir: '/elsewhere' }
    const journal = [{ ...header, id: 'away', sweep: 'rates' }, handoff].map((record) => `${JSON.stringify(record)}\n`)
    writeFiles(p.runs, { 'away/journal.ndjson': journal.join('') })
    await page.getByRole('link', { name: 'all runs' }).click()
    await page.getByRole('link', { name: 'sweep rates' }).click()
    const rows = page.locator('tbody tr')
    await rows.nth(1).waitFor({ state: 'detached' })
    t.match(await rows.textContent(), /away.*remote.*On gpu/)

    await rows.getByRole('link').first().press('Enter')
    await page.getByText('stepbook remote fetch away').waitFor()
    t.match(await page.getByRole('alert').textContent(), /no target.*gpu/i, 'and why it cannot be asked')
    t.equal(await button('Resume').count(), 0)
  })

  await t.test("a climb's step has its held-out score, its chart and a link to each experiment", async (t) => {
    await climbing(t, { turns: [trying('Fifty', cutAt(50))] }).run({ id: 'climb', dir: options.dir })
    await page.getByRole('link', { name: 'all runs' }).click()
    await page.getByRole('link', { name: 'climb' }).press('Enter')
    await line('tune').click()
    t.match(await panel.getByText(/^Held-out accuracy/).textContent(), /0\.\d+ 95% interval/)
    t.ok(await panel.getByAltText('Chart of validation accuracy').evaluate((image) => image.decode().then(() => true)))
    await panel.getByRole('link', { name: 'Fifty' }).click()
    await page.waitForURL(/experiment/)
  })

  await t.test('a long run draws only what is in sight, and is read from the keyboard', async (t) => {
    const names = Array.from({ length: 2000 }, (_, index) => `part-${index}`)
    const parts = () => Promise.all(names.map((name) => step(name, () => `made ${name}`)))
    await runFlow(() => step('all', parts).then(() => ask('last', 'More?')), { ...options, id: 'long' })
    await page.goto(`${viewer.url}#/runs/long`)
    await line('part-0').waitFor()
    t.ok((await page.getByRole('treeitem').count()) < 100)

    const press = async (key, selected) => {
      await page.getByRole('tree').press(key)
      await line(selected).and(page.locator('[aria-selected=true]')).waitFor()
    }
    await press('End', 'last')
    await press('ArrowUp', 'part-1999')
    await panel.getByText('made part-1999').waitFor()
    for (const key of ['Enter', 'Escape']) await page.keyboard.press(key)
    await panel.waitFor({ state: 'detached' })
    await page.keyboard.press('ArrowUp')
    await panel.getByText('made part-1998').waitFor()
    await press('ArrowLeft', 'all')
    await press('ArrowLeft', 'all')
    await press('ArrowDown', 'last')
    await page.keyboard.press('Escape')
    await panel.waitFor({ state: 'detached' })
    await page.keyboard.press('/')
    await page.keyboard.type('part-1234')
    await page.getByRole('heading', { name: '1 found' }).waitFor()
    t.match(await page.getByRole('treeitem').allTextContents(), [/^all\/part-1234/])
  })

  await t.test('the page asks only its own server, sends no Referer, and says when the server is gone', async (t) => {
    t.strictSame([...new Set(requests.map((request) => new URL(request.url()).origin))], [new URL(viewer.url).origin])
    t.strictSame(
      requests.filter((request) => request.headers().referer),
      [],
    )
    server.child.kill('SIGTERM')
    t.match(await page.getByRole('alert').first().textContent(), /server cannot be reached/)
  })

  await t.test('show --html writes the same page as one file, which needs no server', async (t) => {
    t.match(await p.cli(['show', id, '--html', 'run.html']), { code: 0, stdout: /^$/, stderr: 'Wrote run.html.' })
    fs.rmSync(options.dir, { recursive: true })
    const file = pathToFileURL(path.join(p.cwd, 'run.html')).href
    await page.goto(file)
    requests.length = 0
    await line('build').click()
    t.match(await page.getByRole('log').textContent(), /^first\nsecond/)
    await line('clerk').click()
    await assertMarkupIsText(t)
    t.equal(await page.getByText('Fork from this step').count(), 0)
    t.strictSame(requests, [])
  })

  t.strictSame(faults, [], 'no script failed, and the policy blocked nothing')
  await saveCoverage()
})
