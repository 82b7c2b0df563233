import fs from 'node:fs'
import path from 'node:path'
import { format } from 'prettier'
import { CHECKOUT } from './paths.js'

const PAGE = path.join(CHECKOUT, 'docs/performance.md')
const START = '<!-- bench:start -->'
const END = '<!-- bench:end -->'

/** Replaces what stands between the markers of docs/performance.md. */
export async function writePage(figures) {
  const page = fs.readFileSync(PAGE, 'utf8')
  const [start, end] = [page.indexOf(START), page.indexOf(END)]
  if (start < 0 || end < start) throw new Error(`${PAGE} must have the line ${START}, and then the line ${END}.`)
  const updated = [page.slice(0, start + START.length), figures, page.slice(end)].join('\n\n')
  fs.writeFileSync(PAGE, await format(updated, { parser: 'markdown' }))
}
