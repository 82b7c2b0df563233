import type { SandboxSettings } from '../envelope.js'
import { isWithin } from '../paths.js'

const LOOSEST_FIRST = ['off', 'preferred', 'required']

/** The sandbox settings in effect for one command or tool call. Its paths are real and absolute. */
export interface Policy extends Required<SandboxSettings> {
  workspace: string
}

/** The policy for an envelope's sandbox settings, with defaults applied. */
export function policyOf(workspace: string, settings: SandboxSettings): Policy {
  const { mode = 'required', network = false, gpu = false, env = [], read = [], write = [] } = settings
  const { hide = [], show = [] } = settings
  return { workspace, mode, network, gpu, env, read, write, hide, show }
}

/** Whether `show` exempts a path from being hidden for its name. */
export function isShown({ show }: Policy, file: string): boolean {
  return show.some((shown) => isWithin(shown, file))
}

/** What a policy grants at a path, ignoring `hide`. The most specific rule wins, and `read` wins a tie. */
export function grantAt({ workspace, read, write }: Policy, file: string): 'read' | 'write' | undefined {
  const nearest = (folders: string[]): number =>
    Math.max(0, ...folders.filter((folder) => isWithin(folder, file)).map(({ length }) => length))
  if (nearest([workspace, ...write]) > nearest(read)) return 'write'
  return nearest(read) > 0 ? 'read' : undefined
}

/** Applies an agent's or a command's settings. Any that would loosen the policy is ignored and listed in `denied`. */
export function tighten(outer: Policy, inner: SandboxSettings): { policy: Policy; denied: string[] } {
  const denied: string[] = []
  const allow = (isAllowed: boolean, what: string): boolean => {
    if (!isAllowed) denied.push(what)
    return isAllowed
  }
  const flag = (key: 'network' | 'gpu'): boolean => (inner[key] ?? outer[key]) && allow(outer[key], key)
  const list = (key: 'env' | 'read' | 'write' | 'show', isAllowed: (item: string) => boolean): string[] =>
    inner[key]?.filter((item) => allow(isAllowed(item), `${key} ${item}`)) ?? outer[key]

  const { mode = outer.mode } = inner
  const isAsStrict = LOOSEST_FIRST.indexOf(mode) >= LOOSEST_FIRST.indexOf(outer.mode)
  // A `read` path in a writable folder is a restriction, so a shorter list must not lift it.
  const readOnly = outer.read.filter((file) => grantAt({ ...outer, read: [] }, file) === 'write')
  const policy = {
    workspace: outer.workspace,
    mode: allow(isAsStrict, `mode ${mode}`) ? mode : outer.mode,
    network: flag('network'),
    gpu: flag('gpu'),
    env: list('env', (name) => outer.env.includes(name)),
    read: [...new Set([...readOnly, ...list('read', (file) => grantAt(outer, file) !== undefined)])],
    write: list('write', (file) => grantAt(outer, file) === 'write'),
    hide: [...outer.hide, ...(inner.hide ?? [])],
    show: list('show', (file) => isShown(outer, file)),
  }
  return { policy, denied }
}
