// A payload is all that a run needs to continue elsewhere. It is laid out like the run's folder, and adds:
//   workspace.json   the state of the checkout, and the artifacts that are links
//   artifacts/       the other artifacts
//   bundles/         the commits that the receiver lacks
import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { digestOf } from '../../formats/digest.js'
import { checkoutStateSchema, commitsOf, type CheckoutState, type Repository } from '../../git/index.js'
import { statsOf } from '../../paths.js'
import { isPortable, journalOf } from '../../run/index.js'
import { describeArtifacts, type Artifacts } from './artifacts.js'
import {
  copyFile,
  keepOnly,
  linkOrCopy,
  listFolder,
  makeRoomFor,
  missingFrom,
  namesIn,
  safeName,
  type FileEntry,
} from './files.js'

/** The name of the journal among a payload's files. */
export const PAYLOAD_JOURNAL = journalOf('.')
export const ARTIFACTS = 'artifacts'
/** The part of a run's folder that holds payloads while they are sent and received. */
export const TRANSIT = 'transit'
/** The commits of the flow's repository, if that is not the workspace's. */
export const FLOW_BUNDLE = 'flow.bundle'
const BUNDLES = 'bundles'
const STATE_FILE = 'workspace.json'

/** What a run's folder has only while a payload is being made or unpacked. */
const SCRATCH = /^\.part-|^(transit|bundles|flow\.bundle)(\/|$)/i

const stateSchema = z.object({
  v: z.literal(1),
  code: checkoutStateSchema,
  links: z.record(safeName, z.string()),
  /** The digests of this workspace, and of the one that was handed off. */
  print: z.string(),
  origin: z.string(),
})

type WorkspaceState = z.infer<typeof stateSchema>

/** Packs one run, as often as it is asked to. Files are linked, not copied, and each commit is bundled once. */
export class Payload {
  readonly root: string
  private readonly known: Set<string>
  private artifacts: Artifacts = { files: [], links: {} }

  constructor(
    private readonly run: { id: string; folder: string; workspace: string; origin?: string },
    private readonly repository: Repository,
    /** The commits that the receiver has. */
    known: Iterable<string>,
  ) {
    fs.mkdirSync(path.join(run.folder, TRANSIT), { recursive: true })
    this.root = fs.mkdtempSync(path.join(run.folder, TRANSIT, 'out-'))
    fs.mkdirSync(path.join(this.root, BUNDLES))
    this.known = new Set(known)
  }

  /** Adds the files as they are now, and lists them. The journal must have been read just before. */
  addFiles(journal: Iterable<Buffer>, artifacts: readonly string[]): FileEntry[] {
    const { root, run } = this
    for (const name of fs.readdirSync(root)) if (name !== BUNDLES) fs.rmSync(path.join(root, name), { recursive: true })
    for (const piece of journal) fs.appendFileSync(journalOf(root), piece, { mode: 0o600 })
    for (const name of namesIn(run.folder, (each) => isKept(each) && each !== ARTIFACTS && each !== STATE_FILE)) {
      if (statsOf(path.join(run.folder, name))?.isFile()) linkOrCopy(path.join(run.folder, name), path.join(root, name))
    }
    this.artifacts = describeArtifacts(run.workspace, artifacts)
    for (const { name } of this.artifacts.files)
      linkOrCopy(path.join(run.workspace, name), path.join(root, ARTIFACTS, name))
    return listFolder(root, (name) => name !== BUNDLES)
  }

  /** Adds the checkout that goes with the files that were last added, and lists the files that hold it. */
  async addCode(code: CheckoutState): Promise<FileEntry[]> {
    const number = String(bundlesIn(this.root).length + 1).padStart(6, '0')
    const commits = commitsOf(code)
    await this.repository.bundle(path.join(this.root, BUNDLES, `${number}.bundle`), this.run.id, commits, this.known)
    for (const commit of commits) this.known.add(commit)
    const print = await workspaceDigestOf(this.repository, code, this.artifacts)
    const state: WorkspaceState = { v: 1, code, links: this.artifacts.links, print, origin: this.run.origin ?? print }
    fs.writeFileSync(path.join(this.root, STATE_FILE), `${JSON.stringify(state)}\n`)
    return listFolder(this.root, (name) => name === STATE_FILE || name.split('/')[0] === BUNDLES)
  }

  discard(): void {
    fs.rmSync(this.root, { recursive: true, force: true })
  }
}

/** A digest that two workspaces share if they have the same HEAD, files and artifacts. */
export async function workspaceDigestOf(
  repository: Repository,
  { head, files }: CheckoutState,
  artifacts: Artifacts,
): Promise<string> {
  return digestOf([head, await repository.treeOf(files), artifacts])
}

/** The state of the workspace, from a payload or from a run's folder that one was unpacked in. */
export function stateIn(folder: string): WorkspaceState {
  return stateSchema.parse(JSON.parse(fs.readFileSync(path.join(folder, STATE_FILE), 'utf8')))
}

/** A payload's bundles, oldest first. */
export function bundlesIn(root: string): string[] {
  return [...namesIn(path.join(root, BUNDLES))].sort().map((name) => path.join(root, BUNDLES, name))
}

/** Starts a payload with what earlier ones left in the run's folder, so that only what has changed need be sent. */
export function seed(root: string, folder: string): void {
  fs.mkdirSync(root, { recursive: true })
  for (const name of namesIn(folder, isKept)) {
    const [from, to] = [path.join(folder, name), path.join(root, name)]
    if (statsOf(from)?.isFile() && !statsOf(to)) linkOrCopy(from, makeRoomFor(root, name))
  }
}

/** Moves a payload's files into a run's folder, except for the journal and the bundles. */
export function unpack(root: string, folder: string): void {
  keepOnly(path.join(folder, ARTIFACTS), listFolder(path.join(root, ARTIFACTS)))
  for (const { name } of missingFrom(listFolder(root, isKept), listFolder(folder, isKept))) {
    const [from, to] = [path.join(root, name), makeRoomFor(folder, name)]
    // A file with a second hard link is one of the user's, and must not change when this copy does.
    const own = fs.statSync(from).nlink > 1 ? path.join(root, '.part-copy') : from
    if (own !== from) copyFile(from, own)
    fs.renameSync(own, to)
  }
}

function isKept(name: string): boolean {
  return isPortable(name) && !SCRATCH.test(name)
}
