import fs from 'node:fs'
import path from 'node:path'
import type { SandboxSettings } from '../envelope.js'
import { Refusal, StepbookError } from '../errors.js'
import { realPath } from '../paths.js'
import { trustedEnv, trustedProgram, type Job, type Program } from '../process/index.js'
import type { StepHandle } from '../run/index.js'
import { boundsOf, isHidden, type Bounds } from './bounds.js'
import { Bubblewrap } from './bubblewrap.js'
import { inheritedFrom, withToolchains } from './environment.js'
import { grantAt } from './policy.js'

/** Where and how the caller wants a command to run. */
interface LaunchOptions {
  cwd?: string
  env?: NodeJS.ProcessEnv
  sandbox?: boolean | SandboxSettings
}

/** Everything needed to start a command, except its argv. */
export interface Launch extends Pick<Job, 'wrapper' | 'cwd' | 'env' | 'mayLeaveChildren'> {
  nvidiaSmi?: Program
  /** Whether the command has a loopback of its own, and no other network. */
  isOffline?: boolean
  /** The committed files that appear empty to the command, relative to the workspace. */
  emptied?: string[]
}

/** Resolves how to start a command. If a sandbox is required and none works, stops the run instead. */
export async function launchFor(step: StepHandle, { cwd = '.', env, sandbox }: LaunchOptions): Promise<Launch> {
  const folder = path.resolve(step.inherited.workspace, cwd)
  if (!fs.existsSync(folder) || !fs.statSync(folder).isDirectory()) {
    throw new StepbookError('no_such_cwd', `step ${step.id}: its cwd ${folder} is not a folder. Create it first.`)
  }
  const bounds = boundsOf(step, typeof sandbox === 'object' ? sandbox : undefined)
  const inherited = inheritedFrom(process.env, sandbox ? bounds.env : undefined)
  const nvidiaSmi = trustedProgram('nvidia-smi', bounds.tainted)
  const launch = {
    wrapper: [],
    cwd: folder,
    env: { ...withToolchains(inherited, step.inherited.workspace), ...step.inherited.env, ...env },
    mayLeaveChildren: !sandbox,
    nvidiaSmi: nvidiaSmi ? { file: nvidiaSmi, env: trustedEnv(bounds.tainted) } : undefined,
  }
  return sandbox ? { ...launch, ...(await sandboxFor(step, bounds, launch)) } : launch
}

async function sandboxFor(step: StepHandle, bounds: Bounds, { cwd, env }: Launch): Promise<Partial<Launch>> {
  if (bounds.mode === 'off') return withoutSandbox(step, 'off', 'the envelope turns the sandbox off')

  const bubblewrap = step.run.shared(Bubblewrap)
  const found = await bubblewrap.availability(bounds.tainted)
  if ('problem' in found) {
    if (bounds.mode === 'preferred') return withoutSandbox(step, 'unavailable', found.problem)
    const advice = 'To run without one, set "sandbox": { "mode": "preferred" } in the envelope.'
    return step.refuse(
      new Refusal('no_sandbox', `step ${step.id} must run in a sandbox, but ${found.problem}. ${advice}`),
    )
  }

  const folder = realPath(cwd)
  if (!grantAt(bounds, folder) || isHidden(bounds, folder)) {
    const advice = 'Use a folder in the workspace, or list this one under "read" or "write" in the envelope\'s sandbox.'
    throw new StepbookError('no_such_cwd', `step ${step.id}: its cwd ${cwd} is outside the sandbox. ${advice}`)
  }
  step.annotate({ sandbox: 'bubblewrap' })
  // Bubblewrap itself starts outside the sandbox, where these could make it load a library that a model wrote.
  const forLoader = Object.keys(env).filter((name) => name.startsWith('LD_'))
  const setInside = forLoader.flatMap((name) => (env[name] === undefined ? [] : ['--setenv', name, env[name]]))
  const { options, emptied } = await bubblewrap.confine(step, bounds, folder, env.PATH)
  return {
    wrapper: [found.program, ...setInside, ...options],
    emptied,
    env: Object.fromEntries(Object.entries(env).filter(([name]) => !forLoader.includes(name))),
    isOffline: !bounds.network,
  }
}

function withoutSandbox(step: StepHandle, sandbox: 'off' | 'unavailable', why: string): Partial<Launch> {
  step.annotate({ sandbox })
  const message = `Commands run WITHOUT A SANDBOX, with all your access to files and the network: ${why}.`
  step.warnOnce(`sandbox_${sandbox}`, message)
  return { wrapper: [] }
}
