// A model of what a power cut can leave of a folder. Import this before Stepbook, which keeps some of `fs`'s functions.
//
// After each file operation it looks at the real folder. Content is safe once its file is synced, and a name once its
// folder is. Of the rest, each change to a folder's names may be lost by itself, and each write may be lost or torn.
import fs from 'node:fs'
import path from 'node:path'

const CHANGES = 'open write writeFile appendFile ftruncate truncate copyFile link symlink rename unlink rm mkdir'.split(
  ' ',
)
const SYNCS = ['fsync', 'fdatasync']
let recorder

/** Calls `before` and `after` around each use of a function, whether that is synchronous, takes a callback or is async. */
function intercept(owner, name, fdOf) {
  const real = owner[name]
  if (!real) return
  owner[name] = Object.assign(function (...args) {
    const active = recorder
    if (!active) return real.apply(this, args)
    const done = unrecorded(() => active.begin(fdOf?.(this, args)))
    const finish = (result) => (unrecorded(done), result)
    const callback = args.at(-1)
    if (typeof callback === 'function')
      return real.call(this, ...args.slice(0, -1), (...results) => callback(...finish(results)))
    const result = real.apply(this, args)
    return result instanceof Promise ? result.then(finish) : finish(result)
  }, real)
}

function unrecorded(work) {
  const active = recorder
  recorder = undefined
  try {
    return work()
  } finally {
    recorder = active
  }
}

const handle = await fs.promises.open(import.meta.filename)
const FileHandle = Object.getPrototypeOf(handle)
await handle.close()
for (const name of CHANGES)
  for (const [owner, suffix] of [
    [fs, ''],
    [fs, 'Sync'],
    [fs.promises, ''],
    [FileHandle, ''],
  ])
    intercept(owner, name + suffix)
for (const name of SYNCS) for (const suffix of ['', 'Sync']) intercept(fs, name + suffix, (_, [fd]) => fd)
for (const name of ['sync', 'datasync']) intercept(FileHandle, name, ({ fd }) => fd)

/**
 * Does some work in a folder, all of which is safe at first. Returns a moment for each file operation: its `note`, which
 * `noteOf` gave then, and `cut(target, random)`, which makes a folder that a power cut then could have left.
 */
export async function recordMoments(root, noteOf, work) {
  /** By inode: a file's contents or a folder's listings, from the last that was synced. */
  const versions = new Map()
  /** Holding each file open keeps its number from being used again. */
  const held = []
  const moments = []

  function look(file, isSafe) {
    const stats = fs.lstatSync(file)
    const isFolder = stats.isDirectory()
    const now = isFolder ? listingOf(file, (inner) => look(inner, isSafe)) : fs.readFileSync(file)
    if (!versions.has(stats.ino)) {
      held.push(fs.openSync(file))
      versions.set(stats.ino, [isSafe ? now : isFolder ? new Map() : Buffer.alloc(0)])
    }
    const known = versions.get(stats.ino)
    if (!isSame(known.at(-1), now)) versions.set(stats.ino, [...known, now])
    return stats.ino
  }

  const top = look(root, true)
  recorder = {
    begin(syncedFd) {
      if (syncedFd !== undefined) look(root)
      const inode = syncedFd === undefined ? undefined : fs.fstatSync(syncedFd).ino
      const synced = versions.get(inode)?.at(-1)
      // What the flow has seen is noted just before a sync too, when the most is at risk.
      if (synced) moments.push(momentOf(top, new Map(versions), noteOf()))
      return () => {
        look(root)
        if (synced) versions.set(inode, versions.get(inode).slice(versions.get(inode).indexOf(synced)))
        moments.push(momentOf(top, new Map(versions), noteOf()))
      }
    },
  }
  try {
    await work()
  } finally {
    recorder = undefined
    for (const fd of held) fs.closeSync(fd)
  }
  return moments
}

/** A lock's owner does not outlive a power cut, and the `latest` link holds no work. */
function listingOf(folder, inodeOf) {
  const names = fs.readdirSync(folder).filter((name) => !/^(lock-|\.?latest)/.test(name))
  return new Map(names.map((name) => [name, inodeOf(path.join(folder, name))]))
}

function isSame(a, b) {
  return a instanceof Map ? a.size === b.size && [...a].every(([name, inode]) => b.get(name) === inode) : a.equals(b)
}

function momentOf(top, versions, note) {
  function cut(target, random) {
    const placed = new Map()
    const place = (inode, file) => {
      const history = versions.get(inode)
      if (placed.has(inode)) return fs.linkSync(placed.get(inode), file)
      if (!(history[0] instanceof Map))
        return placed.set(inode, file) && fs.writeFileSync(file, survivingContent(history, random))
      fs.mkdirSync(file, { recursive: true })
      for (const [name, inner] of survivingNames(history, random)) place(inner, path.join(file, name))
    }
    place(top, target)
  }
  return { note, cut }
}

function survivingNames([synced, ...later], random) {
  const names = new Map(synced)
  const chance = random()
  later.reduce((before, after) => {
    if (random() > chance) return after
    for (const name of before.keys()) if (!after.has(name)) names.delete(name)
    for (const [name, inode] of after) if (before.get(name) !== inode) names.set(name, inode)
    return after
  }, synced)
  return names
}

/** One of the versions, cut short somewhere in what was not synced, and perhaps with zeros where a block never arrived. */
function survivingContent(history, random) {
  const between = (least, most) => least + Math.floor(random() * (most - least + 1))
  const version = history[between(0, history.length - 1)]
  const safe = Math.min(history[0].length, version.length)
  const content = Buffer.from(version.subarray(0, random() < 0.5 ? version.length : between(safe, version.length)))
  const from = between(safe, content.length)
  return random() < 0.4 ? content.fill(0, from, between(from, content.length)) : content
}
