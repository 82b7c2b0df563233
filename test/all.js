// Runs the test files, or those in the folders named, each in a plain Node process. tap's own runner would give every
// file a loader that traces its imports, which takes longer than most of them do.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import t from 'tap'
import { NODE } from './support/cli.js'

const SECONDS_A_FILE = 1800
/** These run only when they are named. */
const APART = /^test\/(long|live)\//
/** The slowest go first, and the rest fill in around them. */
const ORDER = [/handoff|slurm|sweep/, /remote\/[^/]+$/, /cli\/|viewer\/|research\//, /./]

const named = process.argv.slice(2)
const files = named.length > 0 ? named.flatMap(testsIn) : testsIn('test').filter((file) => !APART.test(file))
const rankOf = (file) => ORDER.findIndex((pattern) => pattern.test(file))

// Many tests spend most of their time waiting for a server or a signal, but a real model takes every core.
t.jobs = files.some((file) => file.startsWith('test/live/')) ? 1 : Math.min(2 * os.availableParallelism() + 1, 12)
const [command, ...args] = NODE
const env = { ...process.env, TAP_TIMEOUT: String(SECONDS_A_FILE) }
for (const file of files.sort((a, b) => rankOf(a) - rankOf(b))) {
  t.spawn(command, [...args, file], { name: file, env, timeout: SECONDS_A_FILE * 1000, buffered: true, at: null })
}

function testsIn(place) {
  if (fs.statSync(place).isFile()) return [place]
  const names = fs.readdirSync(place, { recursive: true }).filter((name) => name.endsWith('.test.js'))
  return names.map((name) => path.join(place, name))
}
