import os from 'node:os'
import path from 'node:path'
import { folderOf, type SandboxSettings } from '../envelope.js'
import { StepbookError } from '../errors.js'
import { isWithin, realPath, trace, type Link } from '../paths.js'
import { budgetsFolder, runsFolder, type RunView, type StepHandle } from '../run/index.js'
import { policyOf, tighten, type Policy } from './policy.js'

/** What a model may access through a command or a tool. `hide` includes the runs folder. */
export interface Bounds extends Policy {
  /** The run's envelope and flow files, if it has them. A model may never write them. */
  envelope?: string
  flow?: string
  /** Every folder that a model may have written to during this run. Nothing found there is trusted. */
  tainted: string[]
  /** The symbolic links in the paths as the envelope writes them. */
  links: Link[]
}

/** A step's bounds: the envelope's, tightened by each enclosing agent and then by the command's own settings. */
export function boundsOf(step: StepHandle, own?: SandboxSettings): Bounds {
  const { settings } = step.run
  const workspace = realPath(step.inherited.workspace)
  const workspaces = [workspace, realPath(settings.workspace)]
  const outermost = settingsForCurrentWorkspace(step.run)
  const tainted = [...workspaces, ...(outermost.write ?? []).map(realPath)]

  let policy = policyOf(workspace, withRealPaths(outermost, tainted))
  for (const layer of [...step.inherited.sandbox, { settings: own ?? {}, workspace: step.inherited.workspace }]) {
    const tightened = tighten(policy, withRealPaths(withAbsolutePaths(layer.settings, layer.workspace), tainted))
    policy = tightened.policy
    for (const what of tightened.denied) {
      const message = `The sandbox setting "${what}" is ignored: a step can only tighten. Grant it in the envelope.`
      step.warnOnce('sandbox_not_loosened', message, what)
    }
  }

  const dir = realPath(settings.dir)
  const runs = [realPath(runsFolder(dir)), realPath(budgetsFolder(dir)), ...(isWithin(dir, workspace) ? [] : [dir])]
  return {
    ...policy,
    hide: [...inEveryPlace(policy.hide, step.run), ...runs],
    envelope: settings.envelope_file === null ? undefined : realPath(settings.envelope_file),
    flow: path.isAbsolute(settings.flow) ? realPath(settings.flow) : undefined,
    tainted,
    links: [...(outermost.read ?? []), ...(outermost.write ?? [])].flatMap((file) => trace(file).links),
  }
}

/** Whether a real path is hidden. Hiding an ancestor of the workspace leaves the workspace itself visible. */
export function isHidden({ workspace, hide }: Pick<Policy, 'workspace' | 'hide'>, file: string): boolean {
  const isExempt = (folder: string): boolean => isWithin(workspace, file) && !isWithin(workspace, folder)
  return hide.some((folder) => isWithin(folder, file) && !isExempt(folder))
}

/**
 * Hidden paths, each with its counterparts in every workspace and flow's folder that the run has had. A path that a step
 * recorded on one machine then hides the same file after a handoff, and a fork's worktree hides the original's too.
 */
function inEveryPlace(hide: readonly string[], { settings, earlierSettings }: RunView): string[] {
  const all = [settings, ...earlierSettings]
  const workspaces = all.map(({ workspace }) => workspace)
  const flowFolders = all.flatMap(({ flow }) => (path.isAbsolute(flow) ? path.dirname(flow) : []))
  const counterparts = [workspaces, flowFolders].flatMap((folders) => {
    const places = [...new Set(folders.map(realPath))]
    const innermostFirst = places.toSorted((a, b) => b.length - a.length)
    return hide.flatMap((file) => {
      const from = innermostFirst.find((place) => isWithin(place, file))
      return from === undefined ? [] : places.map((to) => path.join(to, path.relative(from, file)))
    })
  })
  return [...new Set([...hide, ...counterparts.map(realPath)])]
}

/**
 * The envelope's sandbox settings. A path inside an earlier workspace of the run also applies to the corresponding path
 * in the current one.
 */
function settingsForCurrentWorkspace({ settings, earlierSettings }: RunView): SandboxSettings {
  const { sandbox = {} } = settings.envelope
  const now = withAbsolutePaths(sandbox, folderOf(settings))
  const others = earlierSettings.filter(({ workspace }) => workspace !== settings.workspace)
  return mapPathLists(now, (paths, key) => {
    const relocated = others.flatMap((earlier) =>
      (withAbsolutePaths(sandbox, folderOf(earlier))[key] ?? [])
        .filter((file) => isWithin(earlier.workspace, file))
        .map((file) => path.join(settings.workspace, path.relative(earlier.workspace, file))),
    )
    return [...new Set([...paths, ...relocated])]
  })
}

type PathKey = 'read' | 'write' | 'hide' | 'show'

/** Replaces each list of paths that the settings have. A list that is not set stays so. */
function mapPathLists(settings: SandboxSettings, map: (paths: string[], key: PathKey) => string[]): SandboxSettings {
  const mapped = (key: PathKey): string[] | undefined => settings[key] && map(settings[key], key)
  return { ...settings, read: mapped('read'), write: mapped('write'), hide: mapped('hide'), show: mapped('show') }
}

function withAbsolutePaths(settings: SandboxSettings, folder: string): SandboxSettings {
  const absolute = (file: string): string => path.resolve(folder, file.replace(/^~(?=\/|$)/, os.homedir))
  return mapPathLists(settings, (paths) => paths.map(absolute))
}

function withRealPaths(settings: SandboxSettings, tainted: readonly string[]): SandboxSettings {
  const granted = (file: string): string => {
    const { real, links } = trace(file)
    const link = links.find((each) => tainted.some((folder) => isWithin(folder, each.path)))
    if (!link) return real
    throw new StepbookError(
      'bad_sandbox_path',
      `the sandbox is to open ${file}, but ${link.path} is a symbolic link that a model could point anywhere. ` +
        'Name the path that it should lead to instead.',
    )
  }
  return mapPathLists(settings, (paths, key) => paths.map(key === 'hide' ? realPath : granted))
}
