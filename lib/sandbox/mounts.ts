import { isHidden } from './bounds.js'
import { ancestorsOf, isWithin, type Link } from '../paths.js'
import type { Policy } from './policy.js'

/** A path to hide from the command. */
export interface HiddenPath {
  path: string
  isFolder: boolean
}

/** A git folder outside the workspace, and the parts of it that the command may read. */
export interface GitData {
  folder: string
  parts: string[]
}

/** `private` is an empty, writable folder that is discarded after the command. */
export type Mount =
  { kind: 'read' | 'write' | 'private' | 'empty-folder' | 'empty-file'; path: string } | ({ kind: 'link' } & Link)

/** The inputs to a command's view of the file system. Every path is a real path. */
export interface Layout extends Pick<Policy, 'workspace' | 'read' | 'write'> {
  /** System and toolchain folders. */
  programs: string[]
  private: string[]
  git?: GitData
  hiddenPaths: HiddenPath[]
  readOnlyPaths: string[]
  /** The symbolic links through which these paths are reached. */
  links: Link[]
}

/** The mounts that build the view from an empty root, in the order in which they must be applied. */
export function planMounts(layout: Layout): Mount[] {
  const { workspace, hiddenPaths, git } = layout
  const hidden = { workspace, hide: hiddenPaths.map(({ path }) => path) }
  const mounts = new Map<string, Mount>()
  const add = (mount: Mount): unknown => mounts.set(mount.path, mount)
  const kindAt = (file: string): Mount['kind'] | undefined =>
    [file, ...ancestorsOf(file)].map((each) => mounts.get(each)).find(Boolean)?.kind
  const isShown = (file: string): boolean => kindAt(file) === 'read' || kindAt(file) === 'write'
  const unhidden = (files: string[]): string[] => files.filter((file) => !isHidden(hidden, file))

  for (const path of layout.private) add({ kind: 'private', path })
  for (const path of unhidden([workspace, ...layout.write])) add({ kind: 'write', path })
  for (const path of unhidden(layout.read)) add({ kind: 'read', path })
  for (const path of outermostFirst(unhidden(layout.programs))) if (!isShown(path)) add({ kind: 'read', path })
  if (git && !isShown(git.folder) && !isHidden(hidden, git.folder)) {
    add({ kind: 'empty-folder', path: git.folder })
    for (const path of unhidden(git.parts)) add({ kind: 'read', path })
  }
  for (const path of layout.readOnlyPaths) if (kindAt(path) === 'write') add({ kind: 'read', path })
  for (const { path, isFolder } of hiddenPaths.toSorted((a, b) => a.path.length - b.path.length)) {
    if (isShown(path) || path === workspace) add({ kind: isFolder ? 'empty-folder' : 'empty-file', path })
  }

  // A mount point cannot be renamed. Without these mounts, a command could rename a folder and expose the protected
  // files in it to the next command.
  for (const { path, kind } of [...mounts.values()]) {
    if (kind === 'write' && !isWithin(path, workspace)) continue
    for (const folder of ancestorsOf(path)) if (kindAt(folder) === 'write') add({ kind: 'write', path: folder })
  }
  for (const link of layout.links) if ((kindAt(link.path) ?? 'private') === 'private') add({ kind: 'link', ...link })
  return outermostFirst([...mounts.keys()]).flatMap((path) => mounts.get(path) ?? [])
}

function outermostFirst(files: readonly string[]): string[] {
  return files.toSorted((a, b) => a.length - b.length)
}
