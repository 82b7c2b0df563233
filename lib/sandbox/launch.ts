import fs from 'node:fs'
import type { SandboxSettings } from '../envelope.js'
import { Refusal, StepbookError } from '../errors.js'
import { realPath } from '../paths.js'
import { trustedEnv, trustedProgram, type Job, type Program } from '../process/index.js'
import type { Scope } from '../run/index.js'
import { boundsOf, isHidden, type Bounds } from './bounds.js'
import { Bubblewrap } from './bubblewrap.js'
import { inheritedFrom, withToolchains } from './environment.js'
import { grantAt } from './policy.js'

/** Where and how a command is asked to run. */
interface Placement {
  cwd?: string
  env?: NodeJS.ProcessEnv
  sandbox?: boolean | SandboxSettings
}

/** All that it takes to start a command, but the command. */
export interface Launch extends Pick<Job, 'wrapper' | 'cwd' | 'env' | 'mayLeaveChildren'> {
  nvidiaSmi?: Program
}

/** Works out how to start a command here. Where a sandbox is required and none works, it stops the run instead. */
export async function launchFor(scope: Scope, { cwd = '.', env, sandbox }: Placement): Promise<Launch> {
  const folder = scope.resolve(cwd)
  if (!fs.existsSync(folder) || !fs.statSync(folder).isDirectory()) {
    throw new StepbookError('no_such_cwd', `step ${scope.id}: its cwd ${folder} is not a folder. Create it first.`)
  }
  const bounds = boundsOf(scope, typeof sandbox === 'object' ? sandbox : undefined)
  const inherited = inheritedFrom(process.env, sandbox ? bounds.env : undefined)
  const nvidiaSmi = trustedProgram('nvidia-smi', bounds.tainted)
  const launch = {
    wrapper: [],
    cwd: folder,
    env: { ...withToolchains(inherited, scope.around.workspace), ...env },
    mayLeaveChildren: !sandbox,
    nvidiaSmi: nvidiaSmi ? { file: nvidiaSmi, env: trustedEnv(bounds.tainted) } : undefined,
  }
  return sandbox ? { ...launch, ...(await sandboxFor(scope, bounds, launch)) } : launch
}

async function sandboxFor(scope: Scope, bounds: Bounds, { cwd, env }: Launch): Promise<Partial<Launch>> {
  if (bounds.mode === 'off') return without(scope, 'off', 'the envelope turns the sandbox off')

  const bubblewrap = scope.run.attached(Bubblewrap)
  const found = await bubblewrap.availability(bounds.tainted)
  if ('obstacle' in found) {
    if (bounds.mode === 'preferred') return without(scope, 'unavailable', found.obstacle)
    const orElse = 'To run without one, set "sandbox": { "mode": "preferred" } in the envelope.'
    return scope.refuse(
      new Refusal('no_sandbox', `step ${scope.id} must run in a sandbox, but ${found.obstacle}. ${orElse}`),
    )
  }

  const folder = realPath(cwd)
  if (!grantAt(bounds, folder) || isHidden(bounds, folder)) {
    const advice = 'Use a folder in the workspace, or list this one under "read" or "write" in the envelope\'s sandbox.'
    throw new StepbookError('no_such_cwd', `step ${scope.id}: its cwd ${cwd} is outside the sandbox. ${advice}`)
  }
  scope.note({ sandbox: 'bubblewrap' })
  // Bubblewrap itself starts outside the sandbox, where these could have it load a library that a model wrote.
  const forLoader = Object.keys(env).filter((name) => name.startsWith('LD_'))
  const setInside = forLoader.flatMap((name) => (env[name] === undefined ? [] : ['--setenv', name, env[name]]))
  return {
    wrapper: [found.program, ...setInside, ...(await bubblewrap.optionsFor(scope, bounds, folder, env.PATH))],
    env: Object.fromEntries(Object.entries(env).filter(([name]) => !forLoader.includes(name))),
  }
}

function without(scope: Scope, sandbox: 'off' | 'unavailable', why: string): Partial<Launch> {
  scope.note({ sandbox })
  const message = `Commands run WITHOUT A SANDBOX, with all your access to files and the network: ${why}.`
  scope.run.warnOnce(`sandbox_${sandbox}`, message, scope.id)
  return { wrapper: [] }
}
