// Reports which lines of lib/ ran, from what V8 wrote to a folder, and fails below the floor. The same source runs as
// plain modules, in the bundle, in a host's copy of the bundle and in the browser, and no one tool adds those up.
import fs from 'node:fs'
import path from 'node:path'
import { eachMapping, TraceMap } from '@jridgewell/trace-mapping'

const FLOOR_PERCENT = 90
const WORST_SHOWN = 10
/** Comments, imports and lines that only close brackets are not counted. */
const NO_CODE = /^\s*(\/[/*]|\*|import |[)}\],]*$)/

/** Which characters of each built file ran, in any process. */
const ran = new Map()
const folder = process.argv[2]
for (const name of fs.readdirSync(folder)) {
  for (const { url, functions } of scriptsIn(path.join(folder, name))) {
    const file = url.includes('/node_modules/') ? undefined : /\bdist\/.*\.js$/.exec(url)?.[0]
    if (file && fs.existsSync(`${file}.map`)) add(file, functions)
  }
}

/** For each source file, whether each of its lines that holds code ran. */
const lines = new Map()
for (const name of fs.readdirSync('dist', { recursive: true })) {
  if (name.endsWith('.js.map')) trace(path.join('dist', name.replace(/\.map$/, '')))
}

const files = [...lines].map(([file, each]) => {
  const text = fs.readFileSync(file, 'utf8').split('\n')
  const counted = [...each].filter(([number]) => !NO_CODE.test(text[number - 1]))
  return { file, all: counted.length, missed: counted.filter(([, did]) => !did).length }
})
const sum = (key) => files.reduce((total, each) => total + each[key], 0)
const percent = 100 * (1 - sum('missed') / sum('all'))
for (const { file, all, missed } of files.sort((a, b) => b.missed - a.missed).slice(0, WORST_SHOWN)) {
  console.log(`${String(missed).padStart(5)} of ${String(all).padEnd(4)} lines did not run in ${file}`)
}
console.log(`Line coverage of lib/: ${percent.toFixed(1)}% of ${sum('all')} lines. The floor is ${FLOOR_PERCENT}%.`)
if (!(percent >= FLOOR_PERCENT)) process.exitCode = 1

/** A process that was killed while it wrote has left half a file. */
function scriptsIn(file) {
  try {
    return JSON.parse(fs.readFileSync(file, 'utf8')).result
  } catch {
    return []
  }
}

function add(file, functions) {
  const before = ran.get(file) ?? new Uint8Array(fs.statSync(file).size)
  const now = new Uint8Array(before.length)
  // A range lies inside those before it, and overrules them.
  for (const { startOffset, endOffset, count } of functions.flatMap(({ ranges }) => ranges)) {
    now.fill(count > 0 ? 1 : 0, startOffset, endOffset)
  }
  for (let at = 0; at < now.length; at++) before[at] |= now[at]
  ran.set(file, before)
}

function trace(file) {
  const starts = [0, ...[...fs.readFileSync(file, 'utf8').matchAll(/\n/g)].map(({ index }) => index + 1)]
  const map = new TraceMap(fs.readFileSync(`${file}.map`, 'utf8'), file)
  eachMapping(map, ({ source, originalLine, generatedLine, generatedColumn }) => {
    if (!/^lib\/.*\.tsx?$/.test(source)) return
    if (!lines.has(source) && fs.existsSync(source)) lines.set(source, new Map())
    const each = lines.get(source)
    each?.set(
      originalLine,
      each.get(originalLine) || ran.get(file)?.[starts[generatedLine - 1] + generatedColumn] === 1,
    )
  })
}
