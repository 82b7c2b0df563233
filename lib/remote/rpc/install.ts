// Installs Stepbook on a machine that has only a shell, and Node too if necessary. Each build has its own folder, so a
// run that is in progress keeps the code that it started with.
import fs from 'node:fs'
import path from 'node:path'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { gzipSync } from 'node:zlib'
import { Refusal } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { transferCounter, type RemoteOptions } from '../options.js'
import { HOST_ENTRY, ownPackage } from '../own-package.js'
import type { Link } from '../ssh/index.js'
import type { Target } from '../targets.js'
import { provideNode, type Run } from './provide-node.js'
import { MARK } from './wire.js'

const DEFAULT_ROOT = '.stepbook-box'
const PIECE_BYTES = 1 << 16

const IS_RECENT =
  'const [a, b] = process.versions.node.split("."); process.exitCode = a > 20 || (a == 20 && b >= 19) ? 0 : 1'

/** Takes the root, the build's digest, `MARK` and `IS_RECENT`. Prints a marked line for each thing that it finds. */
const PROBE = `
cd && mkdir -p -m 700 -- "$1" && cd -- "$1" || exit
say() { printf '\\n%s%s %s\\n' "$mark" "$1" "$2"; }
mark=$3
say root "$(pwd -P)"
say platform "$(uname -s) $(uname -m)"
for node in "$(command -v node)" "$(pwd -P)/node/bin/node"; do
  if "$node" -e "$4" 2>/dev/null; then say node "$node" && break; fi
done
if [ -d "stepbook/$2" ]; then say installed yes; fi`

/** Takes the folder, which appears whole or not at all. */
const SAVE_PACKAGE = `
const [folder, chunks] = [process.argv[1], []]
process.stdin.on('data', (chunk) => chunks.push(chunk)).on('end', () => {
  const [files, partial] = [JSON.parse(zlib.gunzipSync(Buffer.concat(chunks))), folder + '.' + process.pid]
  try {
    for (const [name, content] of files) {
      fs.mkdirSync(path.dirname(path.join(partial, name)), { recursive: true })
      fs.writeFileSync(path.join(partial, name), content, 'latin1')
    }
    fs.renameSync(partial, folder)
  } catch (error) {
    fs.rmSync(partial, { recursive: true, force: true })
    if (!fs.existsSync(folder)) process.exitCode = (console.error(error.message), 1)
  }
})`

export interface Installation {
  /** The folder on the host that holds all of Stepbook's files. */
  root: string
  /** The command that runs Stepbook's entry point on the host. */
  argv: string[]
}

export async function install(link: Link, target: Target, options: RemoteOptions): Promise<Installation> {
  const run: Run = async (what, argv, input) => {
    const { stdin, stdout, done } = await link.exec(argv)
    // An error on either stream also shows in how the command ends.
    const [printed] = await Promise.allSettled([text(stdout), pipeline(input ?? [], stdin)])
    const { code, stderr } = await done
    if (code === 0 && printed.status === 'fulfilled') return printed.value
    throw new Refusal('unfit_box', `${target.name} could not ${what}: ${clip(stderr.trim(), 2000) || `exit ${code}`}`)
  }

  const { digest, files } = ownPackage()
  const wanted = (target.root ?? DEFAULT_ROOT).replace(/^~(\/|$)/, './')
  const printed = await run(`use the folder ${wanted}`, ['sh', '-c', PROBE, 'sh', wanted, digest, MARK, IS_RECENT])
  const found = (key: string): string | undefined => new RegExp(`^${MARK}${key} (.*)$`, 'm').exec(printed)?.[1]
  const root = found('root')
  if (root === undefined)
    throw new Refusal('unfit_box', `${target.name} provides no shell. It said: ${clip(printed, 500)}`)

  const node = found('node') ?? `${root}/node/bin/node`
  if (!found('node')) await provideNode(run, target, found('platform'), path.posix.dirname(node), options)

  const folder = `${root}/stepbook/${digest}`
  if (!found('installed')) {
    const contents = [...files()].map(([name, file]) => [name, fs.readFileSync(file, 'latin1')])
    const archive = gzipSync(JSON.stringify(contents), { level: 3 })
    const bytes = transferCounter('Sending Stepbook', archive.length, options)(piecesOf(archive))
    await run('save Stepbook', [node, '-e', SAVE_PACKAGE, folder], bytes)
  }
  return { root, argv: [node, `${folder}/${HOST_ENTRY}`] }
}

function* piecesOf(bytes: Buffer): Generator<Buffer> {
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) yield bytes.subarray(start, start + PIECE_BYTES)
}
