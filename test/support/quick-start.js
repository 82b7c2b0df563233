// Loading Stepbook costs several times what a killed process gets to do. So the library and the chaos flow are loaded
// once, into a V8 startup snapshot, from which each process starts. Nothing of a run is in the snapshot.
import { execFileSync } from 'node:child_process'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import { CHECKOUT, cleanEnv, watch } from './cli.js'
import { ENVELOPE, FLOW } from './kills.js'

/** Of the kills, this share is timed from the opening of the run, and so falls in its recovery and its replay. */
const EARLY_SHARE = 0.2
const EARLY_MS = 40
/** The others are timed from the first record that the process adds. */
const LATE_MS = 20

const PROGRAM = `
  import fs from 'node:fs'
  import { startupSnapshot } from 'node:v8'
  import { resumeFlow, runFlow } from 'stepbook'
  import flow from ${JSON.stringify(FLOW)}
  import './dist/providers/prices.js'
  import './dist/providers/scripted.js'

  startupSnapshot.setDeserializeMainFunction(async () => {
    const [verb, moment] = process.argv.slice(1)
    let hasTold = false
    const tell = () => (hasTold ||= fs.writeSync(2, 'working\\n'))
    if (moment === 'early') tell()
    const options = { id: 'chaos', onRecord: tell }
    const { status, reason, output } = await (verb === 'start'
      ? runFlow(flow, { ...options, envelope: ${JSON.stringify(ENVELOPE)} })
      : resumeFlow(flow, options))
    if (status !== 'completed') throw new Error(reason)
    fs.writeSync(1, JSON.stringify(output))
  })`

/** Builds the snapshot in this folder, and returns a function like `byCommand` that starts from it. */
export function quickStart(folder) {
  const [script, blob] = ['chaos.cjs', 'chaos.blob'].map((name) => path.join(folder, name))
  buildSync({
    stdin: { contents: PROGRAM, resolveDir: CHECKOUT },
    outfile: script,
    bundle: true,
    platform: 'node',
    mainFields: ['module', 'main'],
    // The flow uses none of what these are loaded for.
    external: ['undici', 'simple-git', '@pydantic/genai-prices'],
    define: { 'import.meta.url': JSON.stringify(pathToFileURL(path.join(CHECKOUT, 'dist/run/scope.js')).href) },
  })
  const env = cleanEnv()
  execFileSync(process.execPath, ['--no-warnings', '--snapshot-blob', blob, '--build-snapshot', script], { env, stdio: 'inherit' })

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
