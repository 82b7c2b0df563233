import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { once } from 'node:events'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { runFlow, step } from '../../dist/index.js'
import { CHECKOUT } from '../harness/paths.js'
import { launch } from '../harness/processes.js'
import { Sample } from '../harness/samples.js'
import { measured, skipped, under } from '../harness/table.js'

const STEPS = 50_000
const [ROUNDS, RECORDS_A_ROUND, FRAMES] = [5, 4, 180]
const envelope = { max_rounds: 0, max_tool_calls: 0, max_input_tokens: 0, max_output_tokens: 0, allowed_tools: [] }

export const viewer = {
  title: 'The viewer, on a live run of 50,000 steps',

  async measure(lab) {
    if (spawnSync('/bin/sh', ['-c', 'command -v chromium']).status !== 0) {
      return [skipped('Every measure', 'no browser. Run `apt-get install chromium`')]
    }
    const dir = lab.newFolder()
    const run = await startLongRun(dir)
    const browser = await (await import('../../test/support/browser.js')).openChromium(lab.newFolder())
    const trials = []
    try {
      for (let round = 0; round < ROUNDS; round++) trials.push(await trial(browser, dir, run))
    } finally {
      await Promise.all([browser.close(), run.finish()])
    }
    const sampleOf = (name) => new Sample(trials.flatMap((each) => each[name]))
    return [
      measured('From opening the page to its timeline and graph, on a new server, ms', sampleOf('shown'), under(2000)),
      measured('From a record on disk to its line on the page, ms', sampleOf('appeared'), under(500)),
      measured('Slowest frame in twenty while scrolling, ms', sampleOf('frame'), under(34)),
    ]
  },
}

/** A run that has made its steps, and makes one more whenever it is asked. */
async function startLongRun(dir) {
  const asked = new EventTarget()
  const flow = async () => {
    for (let batch = 0; batch < STEPS; batch += 100) {
      await Promise.all(Array.from({ length: 100 }, (_, index) => step('work', batch + index, () => 'x'.repeat(200))))
    }
    for (;;) {
      const next = once(asked, 'step')
      asked.dispatchEvent(new Event('idle'))
      const [{ detail: name }] = await next
      if (!name) return
      await step(name, () => 1)
    }
  }
  const ask = (detail) => asked.dispatchEvent(new CustomEvent('step', { detail }))
  const idle = once(asked, 'idle')
  const result = runFlow(flow, { id: 'long', dir, envelope })
  await idle
  let made = 0
  return {
    async makeStep() {
      const [name, done] = [`new-${++made}`, once(asked, 'idle')]
      ask(name)
      await done
      return { name, at: Date.now() }
    },
    async finish() {
      ask(null)
      assert.equal((await result).status, 'completed')
    },
  }
}

async function trial(browser, dir, run) {
  const server = launch([process.execPath, path.join(CHECKOUT, 'bin/run.js'), 'serve', '--port=0', '--dir=.'], dir)
  const [url] = await once(server.child.stdout, 'data')
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } })
  try {
    await page.goto(`${String(url).trim()}#/runs/long`, { waitUntil: 'commit' })
    const shown = (await page.evaluate(whenPainted, ['.graph .node', 'work'])) - (await page.evaluate(whenOpened))
    assert.match(await page.locator('.timeline h2').textContent(), /^50,0\d\d steps$/)

    const appeared = []
    for (let record = 0; record < RECORDS_A_ROUND; record++) {
      await sleep(500 + Math.random() * 100)
      const { name, at } = await run.makeStep()
      appeared.push((await page.evaluate(whenPainted, ['.line .name', name])) - at)
    }
    const frames = (await page.evaluate(scrollFor, FRAMES)).sort((a, b) => a - b)
    return { shown, appeared, frame: frames[Math.floor(FRAMES * 0.95)] }
  } finally {
    await page.close()
    server.kill()
  }
}

// These run in the page.
/* global document, requestAnimationFrame */

function whenOpened() {
  return performance.timeOrigin
}

/** The time of the first frame after one that has this text. */
async function whenPainted([selector, text]) {
  const isThere = () => [...document.querySelectorAll(selector)].some(({ textContent }) => textContent.includes(text))
  for (const began = Date.now(); !isThere(); await new Promise(requestAnimationFrame)) {
    if (Date.now() - began > 60_000) throw new Error(`"${text}" did not appear.`)
  }
  await new Promise(requestAnimationFrame)
  return Date.now()
}

/** Scrolls up by ten lines a frame, and returns the time that each frame took. */
async function scrollFor(frames) {
  const list = document.querySelector('[role=tree]')
  const times = []
  for (let last = await new Promise(requestAnimationFrame); times.length < frames;) {
    list.scrollTop -= 260
    const now = await new Promise(requestAnimationFrame)
    times.push(now - last)
    last = now
  }
  const { left, top } = list.getBoundingClientRect()
  if (!document.elementFromPoint(left + 60, top + 60).closest('[role=treeitem]')) throw new Error('The list is blank.')
  return times
}
