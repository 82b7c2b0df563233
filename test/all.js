// Runs the test files, or those in the folders named, each in a plain Node process. tap's own runner would give every
// file a loader that traces its imports, which takes longer than most of them do.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import t from 'tap'
import { NODE } from './support/cli.js'

const SECONDS_A_FILE = 900
/** These take longest, so they go first, and the short ones fill in around them. */
const LONG = [/cluster/, /remote\/(handoff|out-there|losing)/, /remote\/(lambda|mirror)/, /cli\/|research\/|viewer\//]

const rankOf = (file) => LONG.length - [...LONG, /./].findIndex((pattern) => pattern.test(file))
const places = process.argv.length > 2 ? process.argv.slice(2) : ['test']
const files = places
  .flatMap((place) => (fs.statSync(place).isFile() ? place : testsIn(place)))
  .sort((a, b) => rankOf(b) - rankOf(a))

// Many tests spend most of their time waiting for a server or a signal.
t.jobs = Math.min(2 * os.availableParallelism() + 1, 12)
const [command, ...args] = NODE
const options = { env: { ...process.env, TAP_TIMEOUT: String(SECONDS_A_FILE) }, buffered: true, at: null, stack: '' }
for (const file of files) t.spawn(command, [...args, file], { ...options, name: file, timeout: SECONDS_A_FILE * 1000 })

function testsIn(folder) {
  const names = fs.readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.test.js'))
  return names.map((name) => path.join(folder, name))
}
