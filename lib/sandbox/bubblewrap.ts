import { execFile } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { promisify } from 'node:util'
import { messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { realPath, statsOf, trace } from '../paths.js'
import { programFolders, trustedEnv, trustedProgram } from '../process/index.js'
import type { RunView, StepHandle } from '../run/index.js'
import type { Bounds } from './bounds.js'
import { reportEmptiedFiles } from './emptied-files.js'
import { linkedGitData } from './git-data.js'
import { planMounts, type Layout, type Mount } from './mounts.js'
import { findProtectedPaths } from './protected-paths.js'

const ISOLATION = ['--unshare-all', '--cap-drop', 'ALL', '--die-with-parent', '--new-session']
// Root can write kernel settings without any capability, and some of them name programs that the host runs.
const KERNEL_FILES = [
  ...['--proc', '/proc', '--dev', '/dev'],
  ...['/proc/sys', '/proc/sysrq-trigger'].flatMap((file) => ['--ro-bind-try', file, file]),
]
/** Bubblewrap's limit on arguments. Each protected path needs several. */
const MAX_ARGUMENTS = 9000
const GPU_DEVICE = /^(nvidia.*|dri|kfd|dxg)$/

/** The path to bubblewrap, or why it cannot be used and how to fix that. */
type Availability = { program: string } | { problem: string }

/** What a sandbox is built from. */
interface SandboxPlan {
  mounts: Mount[]
  devices: string[]
  network: boolean
  cwd: string
  /** An empty file to mount over hidden files. */
  emptyFile: string
}

/** How a command is confined. */
interface Confinement {
  /** Bubblewrap's options, up to the command. */
  options: string[]
  /** The committed files that appear empty. */
  emptied: string[]
}

/** Checks once per run whether bubblewrap works. Being installed is not enough: the system may forbid it. */
export class Bubblewrap {
  private found?: Promise<Availability>

  constructor(private readonly run: RunView) {}

  availability(tainted: readonly string[]): Promise<Availability> {
    return (this.found ??= probe(tainted))
  }

  /** Plans how to confine a command to these bounds, given the files that exist now. */
  async confine(step: StepHandle, bounds: Bounds, cwd: string, PATH: string | undefined): Promise<Confinement> {
    const emptyFile = path.join(this.run.folder, 'empty')
    fs.writeFileSync(emptyFile, '')
    const devices = bounds.gpu ? fs.readdirSync('/dev').filter((name) => GPU_DEVICE.test(name)) : []
    const layout = await layoutOf(step, bounds, PATH)
    const mounts = planMounts(layout)
    warnIfNotOwner(step, bounds.workspace)
    const options = optionsOf({
      mounts,
      devices: devices.map((name) => `/dev/${name}`),
      network: bounds.network,
      cwd,
      emptyFile,
    })
    if (options.length < MAX_ARGUMENTS) {
      return { options, emptied: await reportEmptiedFiles(step, bounds, layout.hiddenPaths) }
    }
    const example = mounts.findLast(({ kind }) => kind === 'empty-file')?.path ?? bounds.workspace
    throw new StepbookError(
      'bad_sandbox_path',
      `step ${step.id}: bubblewrap cannot protect so many files one by one, such as ${example}. ` +
        'List the folders that hold them under "hide" in the sandbox.',
    )
  }
}

/** Root writes other users' files through a capability, which a sandboxed command does not have. */
function warnIfNotOwner(step: StepHandle, workspace: string): void {
  const { uid } = fs.statSync(workspace)
  if (process.getuid?.() !== 0 || uid === 0) return
  const message =
    `The workspace ${workspace} belongs to user ${uid}, and in the sandbox root has no special access to it, so ` +
    'commands may be denied. Run Stepbook as that user.'
  step.warnOnce('sandbox_not_owner', message, workspace)
}

/** Bubblewrap's options for a plan, up to the command. */
function optionsOf({ mounts, devices, network, cwd, emptyFile }: SandboxPlan): string[] {
  const sealed = ['/', ...mounts.filter(({ kind }) => kind === 'empty-folder').map((mount) => mount.path)]
  return [
    ...ISOLATION,
    ...(network ? ['--share-net'] : []),
    ...mounts.filter((mount) => !isInDev(mount)).flatMap((mount) => optionFor(mount, emptyFile)),
    ...KERNEL_FILES,
    ...mounts.filter(isInDev).flatMap((mount) => optionFor(mount, emptyFile)),
    ...devices.flatMap((device) => ['--dev-bind', device, device]),
    ...sealed.flatMap((folder) => ['--remount-ro', folder]),
    ...['--chdir', cwd, '--'],
  ]
}

/** A workspace in /dev/shm must be mounted after /dev itself. */
function isInDev(mount: Mount): boolean {
  return mount.path.startsWith('/dev/')
}

function optionFor(mount: Mount, emptyFile: string): string[] {
  switch (mount.kind) {
    case 'read':
      return ['--ro-bind', mount.path, mount.path]
    case 'write':
      return ['--bind', mount.path, mount.path]
    case 'private':
    case 'empty-folder':
      return ['--tmpfs', mount.path]
    case 'empty-file':
      return ['--ro-bind', emptyFile, mount.path]
    case 'link':
      return ['--symlink', mount.target, mount.path]
  }
}

async function layoutOf(step: StepHandle, bounds: Bounds, PATH: string | undefined): Promise<Layout> {
  const isPresent = (file: string): boolean => {
    if (statsOf(file)) return true
    const message = `The sandbox is to open ${file}, which does not exist. Create it, or fix the path.`
    step.warnOnce('sandbox_path_missing', message, file)
    return false
  }
  const home = fs.existsSync(os.homedir()) ? realPath(os.homedir()) : os.homedir()
  const { programs, links } = programFolders(PATH, home, bounds.tainted)
  const spellings = [step.inherited.workspace, os.homedir()].filter((folder) => fs.existsSync(folder))
  return {
    ...(await findProtectedPaths(bounds)),
    workspace: bounds.workspace,
    read: bounds.read.filter(isPresent),
    write: bounds.write.filter(isPresent),
    programs,
    git: await linkedGitData(step, bounds),
    private: home === '/' ? ['/tmp'] : ['/tmp', home],
    links: [...links, ...bounds.links, ...spellings.flatMap((folder) => trace(folder).links)],
  }
}

/** Finds a bubblewrap binary outside the tainted folders, and checks that it runs. */
export async function probe(tainted: readonly string[]): Promise<Availability> {
  if (process.platform !== 'linux') {
    const system = process.platform === 'darwin' ? 'macOS' : process.platform
    return { problem: `the sandbox needs bubblewrap, which does not exist for ${system}. Use a Linux machine or VM` }
  }
  const program = trustedProgram('bwrap', tainted)
  if (!program) {
    return {
      problem: 'bubblewrap is not installed. Install it, as with "apt install bubblewrap" or "dnf install bubblewrap"',
    }
  }
  try {
    await promisify(execFile)(program, [...ISOLATION, '--ro-bind', '/', '/', ...KERNEL_FILES, '/bin/sh', '-c', ':'], {
      env: trustedEnv(tainted),
    })
    return { program }
  } catch (error) {
    const detail = (isObject(error) && typeof error.stderr === 'string' && error.stderr.trim()) || messageOf(error)
    return {
      problem:
        `bubblewrap is installed but does not work here (${detail}). Allow it user namespaces, which a container or ` +
        'AppArmor may be denying',
    }
  }
}
