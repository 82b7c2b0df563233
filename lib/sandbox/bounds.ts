import os from 'node:os'
import path from 'node:path'
import { folderOf, type SandboxSettings } from '../envelope.js'
import { StepbookError } from '../errors.js'
import { isWithin, realPath, trace, type Link } from '../paths.js'
import { runsFolder, type RunView, type StepHandle } from '../run/index.js'
import { policyOf, tighten, type Policy } from './policy.js'

/** What a model may touch, by a command or by a tool. Its `hide` includes the runs folder. */
export interface Bounds extends Policy {
  /** The files that govern the run, where it has them. A model never writes them. */
  envelope?: string
  flow?: string
  /** Every folder that a model may have written in during this run. Nothing found there is trusted. */
  tainted: string[]
  /** The symbolic links in the envelope's spelling of its paths. */
  links: Link[]
}

/** The bounds in a step: the envelope's, tightened by each enclosing agent and then by a command's own settings. */
export function boundsOf(step: StepHandle, own?: SandboxSettings): Bounds {
  const { settings } = step.run
  const workspace = realPath(step.inherited.workspace)
  const workspaces = [workspace, realPath(settings.workspace)]
  const outermost = followingWorkspace(step.run)
  const tainted = [...workspaces, ...(outermost.write ?? []).map(realPath)]

  let policy = policyOf(workspace, resolved(outermost, tainted))
  for (const layer of [...step.inherited.sandbox, { settings: own ?? {}, workspace: step.inherited.workspace }]) {
    const tightened = tighten(policy, resolved(anchored(layer.settings, layer.workspace), tainted))
    policy = tightened.policy
    for (const what of tightened.denied) {
      const message = `The sandbox setting "${what}" is ignored: a step can only tighten. Grant it in the envelope.`
      step.warnOnce('sandbox_not_loosened', message, what)
    }
  }

  const dir = realPath(settings.dir)
  const runs = [realPath(runsFolder(dir)), ...(isWithin(dir, workspace) ? [] : [dir])]
  return {
    ...policy,
    hide: [...policy.hide, ...runs],
    envelope: settings.envelope_file === null ? undefined : realPath(settings.envelope_file),
    flow: path.isAbsolute(settings.flow) ? realPath(settings.flow) : undefined,
    tainted,
    links: [...(outermost.read ?? []), ...(outermost.write ?? [])].flatMap((file) => trace(file).links),
  }
}

/** Whether a real path is hidden. Hiding a folder around the workspace leaves the workspace itself in view. */
export function isHidden({ workspace, hide }: Pick<Policy, 'workspace' | 'hide'>, file: string): boolean {
  const isSpared = (folder: string): boolean => isWithin(workspace, file) && !isWithin(workspace, folder)
  return hide.some((folder) => isWithin(folder, file) && !isSpared(folder))
}

/** The envelope's settings. A path in a workspace that the run has had also stands for its like in the present one. */
function followingWorkspace({ settings, earlierSettings }: RunView): SandboxSettings {
  const { sandbox = {} } = settings.envelope
  const now = anchored(sandbox, folderOf(settings))
  const others = earlierSettings.filter(({ workspace }) => workspace !== settings.workspace)
  const withLikes = (key: 'read' | 'write' | 'hide'): string[] | undefined => {
    const likes = others.flatMap((then) =>
      (anchored(sandbox, folderOf(then))[key] ?? [])
        .filter((file) => isWithin(then.workspace, file))
        .map((file) => path.join(settings.workspace, path.relative(then.workspace, file))),
    )
    return now[key] && [...new Set([...now[key], ...likes])]
  }
  return { ...now, read: withLikes('read'), write: withLikes('write'), hide: withLikes('hide') }
}

function anchored(settings: SandboxSettings, folder: string): SandboxSettings {
  const absolute = (file: string): string => path.resolve(folder, file.replace(/^~(?=\/|$)/, os.homedir))
  const { read, write, hide } = settings
  return { ...settings, read: read?.map(absolute), write: write?.map(absolute), hide: hide?.map(absolute) }
}

function resolved(settings: SandboxSettings, tainted: readonly string[]): SandboxSettings {
  const granted = (file: string): string => {
    const { real, links } = trace(file)
    const link = links.find((each) => tainted.some((folder) => isWithin(folder, each.path)))
    if (!link) return real
    throw new StepbookError(
      'bad_sandbox_path',
      `the sandbox is to open ${file}, but ${link.path} is a symbolic link that a model could point anywhere. ` +
        'Name the folder that it should lead to instead.',
    )
  }
  const { read, write, hide } = settings
  return { ...settings, read: read?.map(granted), write: write?.map(granted), hide: hide?.map(realPath) }
}
