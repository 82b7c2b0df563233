// The viewer's forms and its list of runs, as a person uses them.
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { ask, readJournal, receive, runFlow, sleep, step, z } from 'stepbook'
import { measureCoverage, openChromium } from '../support/browser.js'
import { CHECKOUT } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { ROOMY, scratch, until, writeFiles } from '../support/run.js'
import { servedProject } from '../support/viewer.js'

const WIDE = { width: 1366, height: 650 }
const NARROW = { width: 420, height: 800 }

const flowWith = (name, input) => ({
  [`flows/${name}/envelope.json`]: ROOMY,
  [`flows/${name}/flow.ts`]: flowOf('return input', `export const input = ${input}`),
})

const FILES = {
  ...flowWith(
    'defaults',
    `z.object({
      greeting: z.string().default('Hello'),
      copies: z.int().default(2),
      labels: z.array(z.string()).default(['new']),
      retry: z.object({ times: z.int().default(3) }).optional(),
      proxy: z.object({ host: z.string(), port: z.int().default(80) }).optional(),
      page: z.object({ size: z.int().default(10), sort: z.string() }).default({ size: 50, sort: 'age' }),
    })`,
  ),
  ...flowWith(
    'invite',
    `z.object({
      title: z.string().min(3).describe('What the guests see'),
      host: z.object({ 'e-mail': z.email() }),
      guests: z.array(z.email()),
      seats: z.array(z.int()).optional(),
      meals: z.array(z.enum(['lunch', 'tea', 'dinner'])),
      note: z.string().nullable(),
      limit: z.int().nullable().default(10),
      room: z.union([z.literal('hall'), z.literal(12)]).nullable(),
      day: z.iso.date(),
      starts: z.iso.datetime(),
      ends: z.date().optional(),
      extra: z.record(z.string(), z.int()).optional(),
    }).refine(({ title }) => title !== 'Secret', 'No secret parties')`,
  ),
  ...flowWith(
    'tree',
    `(() => {
      const node = z.object({ name: z.string(), get next() { return node.optional() } }).meta({ id: 'Node' })
      return z.object({ first: node, second: node.optional() })
    })()`,
  ),
  ...Object.assign(...Array.from({ length: 20 }, (_, index) => flowWith(`more-${index + 10}`, 'z.object({})'))),
  'questions.ts': flowOf(`return [
    await ask('code', 'Which code?', { schema: z.string().refine((code) => code === '007', 'Nobody has that code') }),
    await ask('range', 'Which range?', {
      schema: z.object({ from: z.int(), to: z.int() }).refine(({ from, to }) => from < to, { path: ['to'], error: 'Too low' }),
    }),
    await ask('comment', 'Any comment?', { schema: z.string() }),
    await ask('floor', 'Which floor?', { timeoutSeconds: 3700, default: '5' }),
    await ask('count', 'How many?'),
  ]`),
  'chat.ts': flowOf(`const options = { schema: z.int().max(9), timeoutSeconds: 7300 }
    return [await stepbook.receive('guess', options), await stepbook.receive('guess', options)]`),
  'tidy.ts': flowOf(`onStop('tidy', async () => {
      fs.writeFileSync('tidying', '')
      while (!fs.existsSync('go')) await wait(20)
      fs.writeFileSync('tidied', '')
    }, { timeoutSeconds: 600 })
    await stepbook.sleep('nap', 3 * 3600 + 60)`),
  'changing.ts': flowOf(`await step('first', 'old', () => 1); return ask('more', 'More?', { schema: z.string() })`),
  'tool.ts':
    flowOf(`const tool = stepbook.tool({ name: 'my.tool', description: 'Any.', input: z.object({}), run: () => 1 })
    await agent('clerk', { prompt: 'Go', tools: [tool] })`),
  'no-tools.json': { ...ROOMY, max_tool_calls: 0, model: 'scripted:script.json', allowed_tools: ['my.tool'] },
  'script.json': [{ calls: [{ name: 'my.tool', input: {} }] }],
}

t.test('in Chromium', needs('chromium', 'git'), async (t) => {
  const { viewer, ...p } = await servedProject(t, FILES, ['--flows', 'flows'])
  const browser = await openChromium(scratch(t))
  t.teardown(() => browser.close())
  const page = await browser.newPage({ reducedMotion: 'reduce', viewport: WIDE, timezoneId: 'Europe/Oslo' })
  page.setDefaultTimeout(120_000)
  const saveCoverage = await measureCoverage(page)
  const faults = []
  page.on('pageerror', ({ message }) => faults.push(message))

  const options = { dir: path.join(p.cwd, '.stepbook'), envelope: ROOMY }
  const open = (route) => page.goto(`${viewer.url}#/${route}`)
  const openForm = (flow) => open(`launch?flow=${flow}/envelope.json`)
  // A form ignores a press until its last request has returned.
  const button = (name) => page.getByRole('button', { name, exact: true }).and(page.locator(':not([aria-busy=true] *)'))
  const status = (text) => page.getByRole('status').getByText(text).waitFor()
  const field = (name) => page.locator('.field', { has: page.getByLabel(name) })
  const card = (text) => page.locator('.question', { hasText: text })
  const rows = page.locator('tbody tr')
  const row = (id) => rows.filter({ has: page.locator('.id').getByText(id, { exact: true }) })
  const outputOf = async (id) =>
    (await readJournal(path.join(p.runs, id))).findLast(({ type }) => type === 'end').output
  const isInView = async (locator) => {
    const { y, height } = await locator.boundingBox()
    return y >= 0 && y + height <= page.viewportSize().height + 1
  }

  /** Returns the input that the flow got. */
  async function launch() {
    await button('Launch').click()
    await status('completed')
    return outputOf(page.url().split('/').at(-1))
  }

  async function assertWrong(t, name, message) {
    const control = page.getByLabel(name).and(page.locator('[aria-invalid=true]:focus'))
    await control.waitFor()
    t.match(await field(name).getByRole('alert').textContent(), message)
    t.ok(await isInView(control))
  }

  await t.test('"ok" and Enter accepts a draft of the approval example', async (t) => {
    await p.cli(['--envelope', path.join(CHECKOUT, 'flows/approval/envelope.json'), '--id', 'approval'])
    await open('runs/approval')
    await card('your mug').getByRole('textbox').pressSequentially('ok\n')
    await card('your mug').getByRole('button', { name: 'Answer' }).click()
    const review = await until(async () => (await p.records('step')).find(({ name }) => name === 'review'))
    t.equal(review.output, 'ok')
  })

  await t.test('an answer that a refinement refuses stays on its card, with the reason', async (t) => {
    await p.run(['questions.ts', '--id', 'questions'])
    await open('runs/questions')
    await card('Which code?').getByRole('textbox').fill('008')
    await button('Answer').click()
    await assertWrong(t, /^Answer\s*$/, 'Nobody has that code')
    t.equal(await card('Which code?').getByRole('textbox').inputValue(), '008')
    await page.reload()
    await card('Nobody has that code').getByRole('textbox').pressSequentially('007\n')
    await button('Answer').click()

    await page.getByLabel(/^from/).fill('5')
    await page.getByLabel(/^to\b/).fill('2')
    await button('Answer').click()
    await assertWrong(t, /^to\b/, 'Too low')
    await page.getByLabel(/^to\b/).fill('6')
    await button('Answer').click()
  })

  await t.test('an answer may be empty, or the default, and one with no schema is read as JSON', async (t) => {
    await card('Any comment?').getByRole('button', { name: 'Answer' }).click()
    await card('Which floor?').getByRole('button', { name: 'Use the default' }).click()
    await card('How many?').getByRole('textbox').fill('5')
    await button('Answer').click()
    await status('completed')
    t.strictSame(await outputOf('questions'), ['007', { from: 5, to: 6 }, '', '5', 5])
  })

  await t.test('an answer that no process has read is still shown as given after a reload', async (t) => {
    await runFlow(() => ask('ship', 'Ship it?', { schema: z.boolean() }), { ...options, id: 'unread' })
    await open('runs/unread')
    await button('Yes').click()
    await card("in the run's inbox").waitFor()
    await page.reload()
    await card("in the run's inbox").waitFor()
    t.ok(await button('No').isDisabled())
  })

  await t.test('an optional object is sent only once it is ticked', async (t) => {
    const defaults = { greeting: 'Hello', copies: 2, labels: ['new'], page: { size: 50, sort: 'age' } }
    await openForm('defaults')
    t.strictSame(await launch(), defaults)
    await page.goBack()
    await page.getByRole('checkbox', { name: 'retry' }).check()
    await page.getByRole('checkbox', { name: 'proxy' }).check()
    await button('Launch').click()
    await assertWrong(t, 'host', 'Fill this in')
    await page.getByRole('checkbox', { name: 'proxy' }).uncheck()
    t.strictSame(await launch(), { ...defaults, retry: { times: 3 } })
  })

  await t.test('a field that is cleared does not get its default back', async (t) => {
    await page.goBack()
    for (const name of ['greeting', 'copies', 'labels']) await page.getByLabel(name).clear()
    await button('Launch').click()
    await assertWrong(t, 'copies', 'Fill this in. Its default is 2.')
    await page.getByLabel('copies').fill('0')
    const { greeting, copies, labels } = await launch()
    t.strictSame([greeting, copies, labels], ['', 0, []])
  })

  await t.test('a wrong value is marked at its field, which gets the focus', async (t) => {
    await openForm('invite')
    await page.getByLabel('title').fill('Hi')
    await page.getByLabel('e-mail').fill('ann')
    await page.getByLabel('guests').fill('bo@example.com\n\ncy\n')
    await page.getByLabel('seats').fill('4\nfive')
    await page.getByLabel('room').selectOption('12')
    await page.getByLabel('day').fill('2027-03-01')
    await page.getByLabel('starts').fill('2027-03-01T18:30')
    await page.getByLabel('extra').fill('{')
    await page.getByLabel('ends').pressSequentially('03')
    await button('Launch').click()
    await assertWrong(t, 'seats', '“five” is not a number.')
    t.match(await field('extra').textContent(), 'This is not JSON')
    t.equal(await field('ends').getByRole('alert').count(), 1, 'half a date is not taken for none')

    await page.getByLabel('seats').fill('4\n5')
    await page.getByLabel('extra').clear()
    await page.getByLabel('ends').fill('2027-03-01T23:00')
    await button('Launch').click()
    await assertWrong(t, 'title', /^Too small/)
    await page.getByLabel('title').fill('Secret')
    await button('Launch').click()
    await assertWrong(t, 'e-mail', /^Invalid email/)
    await page.getByLabel('e-mail').fill('ann@example.com')
    await button('Launch').click()
    await assertWrong(t, 'guests', /^“cy”: Invalid email/)
    await page.getByLabel('guests').fill('bo@example.com\ncy@example.com')
    await button('Launch').click()
    t.ok(await isInView(page.getByRole('alert').getByText('No secret parties')))
  })

  await t.test('lists, nullable fields, unions of literals and dates have their own controls', async (t) => {
    await page.getByLabel('title').fill('Spring')
    await page.getByRole('checkbox', { name: 'dinner' }).check()
    await field('limit').getByRole('checkbox', { name: 'None' }).check()
    t.ok(await field('note').getByRole('checkbox', { name: 'None' }).isChecked())
    const { ends, ...input } = await launch()
    t.match(JSON.stringify(ends), '2027-03-01T22:00:00.000Z')
    t.strictSame(input, {
      title: 'Spring',
      host: { 'e-mail': 'ann@example.com' },
      guests: ['bo@example.com', 'cy@example.com'],
      seats: [4, 5],
      meals: ['dinner'],
      note: null,
      limit: null,
      room: 12,
      day: '2027-03-01',
      starts: '2027-03-01T17:30:00.000Z',
    })
  })

  await t.test('a named schema has fields, until it recurs', async (t) => {
    await openForm('tree')
    await page.getByLabel(/^name/).fill('a')
    await page.getByLabel('next JSON').fill('{"name": "b"}')
    t.strictSame(await launch(), { first: { name: 'a', next: { name: 'b' } } })
  })

  await t.test('the form of the last of many flows is in view, and Back returns to a half-filled one', async (t) => {
    await openForm('invite')
    await page.getByLabel('title').fill('Half')
    await page.getByLabel('Another model').fill('openai:')
    await page.getByRole('link', { name: 'more-29' }).click()
    await page.getByLabel('title').waitFor({ state: 'detached' })
    t.ok(await isInView(button('Launch')))
    await page.setViewportSize(NARROW)
    await page.getByLabel('Flow', { exact: true }).selectOption('tree/envelope.json')
    t.ok(await isInView(page.getByLabel('next JSON')))
    await page.setViewportSize(WIDE)
    await page.goBack()
    await page.goBack()
    t.equal(await page.getByLabel('title').inputValue(), 'Half')
    t.equal(await page.getByLabel('Another model').inputValue(), 'openai:')
  })

  await t.test('a run that sleeps shows its wake time, and an interrupt lets its clean-up finish', async (t) => {
    p.start(['tidy.ts', '--envelope', 'envelope.json', '--id', 'tidy'])
    await open('')
    await row('tidy').locator('.where').getByText('Wakes in 3 h').waitFor()
    await row('tidy').getByRole('link').press('Enter')
    await button('Interrupt').click()
    await until(() => p.has('tidying'))
    await page.reload()
    t.ok(await button('Stopping…').isDisabled())
    t.equal((await viewer.post('/api/runs/tidy/interrupt')).status, 200, 'as from a tab that is out of date')
    writeFiles(p.cwd, { go: '' })
    await status('interrupted')
    t.ok(p.has('tidied'))
  })

  for (const [id, flags] of [
    ['running', []],
    ['parked', ['--park']],
  ]) {
    await t.test(`a ${id} run shows that it waits for a message, and is sent one`, async (t) => {
      p.start(['chat.ts', '--envelope', 'envelope.json', '--id', id, ...flags])
      await viewer.reaches(id, id === 'parked' ? 'waiting' : 'running')
      await open('')
      await row(id).locator('.where').getByText('Waits for the message guess, or wakes in 2 h').waitFor()
      await row(id).getByRole('link').press('Enter')
      const text = card('Waits for a message').getByRole('textbox')
      await text.fill('70')
      await button('Send').click()
      await card('is skipped: Too big').waitFor()
      t.equal(await text.inputValue(), '70')
      await text.fill('7')
      await button('Send').click()
      t.equal(await card('guess#2').getByRole('textbox').inputValue(), '')
      await text.fill('8')
      await button('Send').click()
      await status('completed')
      t.strictSame(await outputOf(id), [7, 8])
    })
  }

  await t.test('a message to a run that only its program can continue waits in the inbox', async (t) => {
    const chat = () => receive('reply')
    await runFlow(chat, { ...options, id: 'embedded', park: true })
    await open('runs/embedded')
    await card('Waits for a message').getByRole('textbox').fill('Hello')
    await button('Send').click()
    await card('The inbox has 1 message').waitFor()
    t.equal((await viewer.post('/api/runs/embedded/send', { name: 'reply' })).status, 400)
  })

  await t.test('no message names a flag or a file of the runner', async (t) => {
    const assertPlain = async (locator, message) => {
      const text = await locator.filter({ hasText: message }).first().textContent()
      t.notMatch(text, /--[a-z]|\.ndjson|bin\/run|stepbook resume/)
    }
    const alert = page.getByRole('alert')
    await button('Resume').click()
    await assertPlain(alert, 'started by a program')

    await openForm('more-10')
    await page.getByLabel('Another model').fill('local:tiny')
    await button('Launch').click()
    await assertPlain(alert, "needs its server's address")

    await p.run(['changing.ts', '--id', 'changing'])
    await open('runs/changing/steps/first')
    await page.getByText('Fork from this step').click()
    await button('Fork').click()
    await assertPlain(page.locator('.warnings'), 'not rewound')

    writeFiles(p.cwd, { 'changing.ts': FILES['changing.ts'].replace('old', 'new') })
    await open('runs/changing')
    await page.getByRole('banner').getByText('fork of').waitFor({ state: 'detached' })
    await button('Answer').click()
    await assertPlain(alert, /in the run's inbox, but .* another input/)

    const journal = path.join(p.runs, 'changing/journal.ndjson')
    fs.writeFileSync(journal, fs.readFileSync(journal, 'utf8').replace('\n', '\ngarbage\n'))
    await assertPlain(page.locator('.notice'), 'Line 2 of the journal is damaged')
    await open('')
    await assertPlain(row('changing'), 'Line 2 of the journal is damaged')
  })

  await t.test('the nearest cap may be max_steps, or a cap of 0 that stopped the run', async (t) => {
    const many = () => Promise.all(Array.from({ length: 90 }, (_, index) => step(`part-${index}`, () => index)))
    await runFlow(many, { ...options, id: 'steps', envelope: { ...ROOMY, max_steps: 100, max_rounds: 0 } })
    await p.cli(['tool.ts', '--envelope', 'no-tools.json', '--id', 'no-tools'])
    await row('no-tools').getByText('aborted').waitFor()
    t.equal(await row('steps').locator('.gauge').textContent(), 'steps90 / 100')
    t.equal(await row('no-tools').locator('.gauge.bad').textContent(), 'tool calls0 / 0')
  })

  await t.test('the list shows what is left of a shared budget, and the command of a wrapped program', async (t) => {
    const envelope = { ...ROOMY, shared_budget: { name: 'team', max_usd: 10 } }
    const spend = (usd) => () => step('buy', () => 1, { reserve: { usd } })
    await runFlow(spend(2.5), { ...options, envelope, id: 'within' })
    await runFlow(spend(8), { ...options, envelope, id: 'over' })
    await p.cli(['wrap', '--envelope', 'no-tools.json', '--id', 'wrapped', '--', 'echo', 'two words'])
    t.match(await row('wrapped').textContent(), /^echo 'two words' wrappedwrapped program/)
    t.match(await page.getByRole('region', { name: 'Shared budgets' }).textContent(), /team \$7\.50 left of \$10\.00/)
    t.match(await row('over').textContent(), 'Over its shared budget')

    fs.appendFileSync(path.join(options.dir, 'shared-budgets/team/all.ndjson'), '{}\n')
    t.match(await page.getByRole('alert').textContent(), 'not a record of a budget')
    t.equal(await row('within').count(), 1, 'a damaged budget hides no run')
  })

  await t.test('the list is filtered by tags', async (t) => {
    const tagged = { a: { team: 'red', env: 'live' }, b: { team: 'red', env: 'test' }, c: { team: 'reddish' } }
    for (const [id, tags] of Object.entries(tagged)) {
      await runFlow(() => sleep('nap', 2 * 86_400), { ...options, id, tags, park: true })
    }
    const assertListed = async (ids) => {
      await rows.nth(ids.length).waitFor({ state: 'detached' })
      await rows.nth(ids.length - 1).waitFor()
      t.strictSame(await rows.locator('.id').allTextContents(), ids)
    }
    await row('c').locator('.badge').getByText('waiting').waitFor()
    t.match(await row('c').textContent(), /team=reddish.*Wakes in 2 d/)
    await row('a').getByRole('link', { name: 'team=red' }).click()
    await assertListed(['b', 'a'])
    await page.getByLabel('Tag').selectOption('env=live')
    await assertListed(['a'])
    await button('Remove the filter env=live').click()
    await assertListed(['b', 'a'])
    await page.getByLabel('Search runs').fill('env=te')
    await assertListed(['b'])
  })

  await t.test("Back returns to the list's place", async (t) => {
    await open('')
    await row('a').getByRole('link', { name: 'env=live' }).click()
    await rows.nth(1).waitFor({ state: 'detached' })
    await page.goBack()
    await row('a').locator('.tag:focus').waitFor()

    const link = row('approval').getByRole('link')
    await link.scrollIntoViewIfNeeded()
    const { y } = await link.boundingBox()
    t.notOk(await isInView(rows.first()))
    await link.press('Enter')
    await status('waiting')
    await page.goBack()
    t.equal((await link.boundingBox()).y, y)
    t.equal(await link.and(page.locator(':focus')).count(), 1)
  })

  t.strictSame(faults, [], 'no script failed')
  await saveCoverage()
})
