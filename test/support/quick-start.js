// Loading Stepbook costs several times what a killed process gets to do. So the library and the chaos flow are loaded
// once, into a V8 startup snapshot, from which each process starts.
import { execFileSync } from 'node:child_process'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import { CHECKOUT, cleanEnv, watch } from './cli.js'
import { ENVELOPE } from './kills.js'

/** Of the kills, this share is timed from the opening of the run, and so falls in its recovery and its replay. */
const EARLY_SHARE = 0.2
const EARLY_MS = 40
/** The others are timed from the first record that the process adds. */
const LATE_MS = 20

/** Builds the snapshot in this folder, and returns a function like `byCommand` that starts from it. */
export function quickStart(folder) {
  const [script, blob] = ['chaos.cjs', 'chaos.blob'].map((name) => path.join(folder, name))
  buildSync({
    entryPoints: [path.join(import.meta.dirname, 'chaos-process.js')],
    outfile: script,
    bundle: true,
    minifyWhitespace: true,
    platform: 'node',
    mainFields: ['module', 'main'],
    // The flow uses none of what these are loaded for.
    external: ['undici', 'simple-git', '@pydantic/genai-prices', '*/load.js'],
    define: { 'import.meta.url': JSON.stringify(pathToFileURL(path.join(CHECKOUT, 'dist/bundle/index.js')).href) },
  })
  const env = cleanEnv()
  execFileSync(process.execPath, ['--no-warnings', '--snapshot-blob', blob, '--build-snapshot', script, ENVELOPE], {
    cwd: folder,
    env,
    stdio: 'inherit',
  })

  return (cwd, isNew, roll) => {
    const isEarly = roll < EARLY_SHARE
    const args = ['--snapshot-blob', blob, isNew ? 'start' : 'resume', isEarly ? 'early' : 'late']
    const launched = watch(process.execPath, args, { cwd, env })
    const kill = () => launched.child.kill('SIGKILL')
    const killAt = (share) =>
      launched.child.stderr.once('data', () => setTimeout(kill, share * (isEarly ? EARLY_MS : LATE_MS)))
    return { ...launched, killAt }
  }
}
