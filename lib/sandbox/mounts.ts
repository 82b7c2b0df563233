import { isHidden } from './bounds.js'
import { ancestorsOf, isWithin, type Link } from '../paths.js'
import type { Policy } from './policy.js'

/** A path that is to be out of sight. */
export interface Cover {
  path: string
  isFolder: boolean
}

/** `private` is an empty folder that the command may write, and that is thrown away. */
export type Mount =
  { kind: 'read' | 'write' | 'private' | 'empty-folder' | 'empty-file'; path: string } | ({ kind: 'link' } & Link)

/** All that a command's view of the files is made from. Every path is real. */
export interface Layout extends Pick<Policy, 'workspace' | 'read' | 'write'> {
  /** The system's folders, and toolchains. */
  programs: string[]
  private: string[]
  covers: Cover[]
  frozen: string[]
  /** The links by which any of these paths is known. */
  links: Link[]
}

/** The mounts that build a view from an empty root, in the order in which they must be made. */
export function planMounts(layout: Layout): Mount[] {
  const { workspace, covers } = layout
  const hidden = { workspace, hide: covers.map(({ path }) => path) }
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
  for (const path of layout.frozen) if (kindAt(path) === 'write') add({ kind: 'read', path })
  for (const { path, isFolder } of covers.toSorted((a, b) => a.path.length - b.path.length)) {
    if (isShown(path) || path === workspace) add({ kind: isFolder ? 'empty-folder' : 'empty-file', path })
  }

  // A mount point cannot be renamed. Without these, a command could move a folder, and what is protected in it would be
  // open to the next command under its new name.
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
