import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { chromium } from 'playwright-core'

/** The browser looks up no name and does nothing in the background, so it reaches only the servers that we start. */
const OFFLINE = [
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  '--no-proxy-server',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-pings',
]

/** Each of these would start a process that no page of ours uses. */
const LEAN = ['--disable-gpu', '--disable-software-rasterizer']

/** Starts the Chromium on the PATH, with this folder as its home. */
export function openChromium(home) {
  const executablePath = execFileSync('/bin/sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
  return chromium.launch({ executablePath, args: [...OFFLINE, ...LEAN], env: { PATH: process.env.PATH, HOME: home } })
}

/** When coverage is being measured, adds the page's to it. Call what this returns before the browser is closed. */
export async function measureCoverage(page) {
  const folder = process.env.NODE_V8_COVERAGE
  if (!folder) return () => undefined
  const url = 'dist/bundle/page.js'
  const built = fs.readFileSync(path.resolve(import.meta.dirname, '../..', url), 'utf8')
  const result = []
  const start = () => page.coverage.startJSCoverage({ resetOnNavigation: false })
  const take = async () =>
    result.push(...(await page.coverage.stopJSCoverage()).filter(({ source }) => source === built))
  await start()
  // What a document has run is forgotten with it.
  const goto = page.goto.bind(page)
  page.goto = (...given) =>
    take()
      .then(start)
      .then(() => goto(...given))
  return async () => {
    await take()
    const scripts = result.map(({ functions }) => ({ url, functions }))
    fs.writeFileSync(path.join(folder, `browser-${process.pid}.json`), JSON.stringify({ result: scripts }))
  }
}
