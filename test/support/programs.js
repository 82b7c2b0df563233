import { spawnSync } from 'node:child_process'

/** Programs that can be installed and still not work, with arguments that show whether they do. */
const TRIALS = {
  bwrap: ['--unshare-all', '--ro-bind', '/', '/', '--proc', '/proc', '--dev', '/dev', 'true'],
  unshare: ['--map-root-user', '--net', '--uts', '--pid', '--mount-proc', '--fork', 'true'],
}

/**
 * Options for a test that needs system programs: `t.test('name', needs('bwrap', 'jq'), async (t) => …)`. Without one
 * of them the test is skipped with the reason. Under `CI` this throws instead, so that no check is lost unnoticed.
 * Call it for each test: tap writes in a test's options, and tests that share them mix up their output.
 */
export function needs(...programs) {
  const reason = programs.map(whyMissing).find(Boolean)
  if (reason && process.env.CI) throw new Error(`${reason}, and no test may be skipped when CI is set`)
  return reason ? { skip: reason } : {}
}

function whyMissing(program) {
  if (spawnSync('/bin/sh', ['-c', 'command -v "$0"', program]).status !== 0) return `${program} is not installed`
  const trial = TRIALS[program] && spawnSync(program, TRIALS[program], { encoding: 'utf8' })
  return trial && trial.status !== 0 ? `${program} does not work here (${trial.stderr.trim()})` : undefined
}
