import { messageOf } from '../errors.js'
import { gitIn } from '../git/index.js'
import { KEY_VARIABLES } from '../providers/index.js'
import { probe } from '../sandbox/index.js'

export interface Finding {
  ok: boolean
  detail: string
}

interface MachineReport {
  node: Finding
  git: Finding
  sandbox: Finding
  /** Whether each is set. Their values are never reported. */
  keys: Record<string, boolean>
}

/** Checks Node, git, the sandbox and API keys on this machine. */
export async function checkMachine(): Promise<MachineReport> {
  const keys = Object.fromEntries(KEY_VARIABLES.map((name) => [name, Boolean(process.env[name]?.trim())]))
  return { node: node(), git: await git(), sandbox: await sandbox(), keys }
}

function node(): Finding {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number)
  const ok = major > 20 || (major === 20 && minor >= 19)
  return { ok, detail: `${process.versions.node} on ${process.platform}${ok ? '' : '. Stepbook needs 20.19 or later'}` }
}

async function git(): Promise<Finding> {
  try {
    const output = await gitIn({ folder: process.cwd(), tainted: [] })(['--version'])
    return { ok: true, detail: output.trim().replace('git version ', '') }
  } catch (error) {
    return { ok: false, detail: `${messageOf(error)} Only the git tools and snapshots need it.` }
  }
}

async function sandbox(): Promise<Finding> {
  const found = await probe([])
  return 'program' in found
    ? { ok: true, detail: `bubblewrap works (${found.program})` }
    : { ok: false, detail: found.problem }
}
