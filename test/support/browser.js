import { execFileSync } from 'node:child_process'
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

/** Starts the Chromium on the PATH, with this folder as its home. */
export function openChromium(home) {
  const executablePath = execFileSync('/bin/sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
  return chromium.launch({ executablePath, args: OFFLINE, env: { PATH: process.env.PATH, HOME: home } })
}
