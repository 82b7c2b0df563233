import fs from 'node:fs'
import path from 'node:path'
import { isWithin, realPath, trace, type Link } from '../paths.js'

const SYSTEM = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/etc', '/opt', '/sys', '/nix/store']

/** A folder that has one of these beside its `bin` is an installation, and its programs need all of it. */
const SIGNS_OF_INSTALLATION = ['include', 'libexec', 'pyvenv.cfg', 'lib/node_modules', 'pkg/tool', 'installs']

const SIGNS_OF_ENVIRONMENT = ['pyvenv.cfg', 'conda-meta']

/** Parts of toolchains under home that no folder on the path leads to. */
const TOOLCHAIN_FOLDERS = [
  '.rustup',
  '.cargo/registry',
  '.volta/tools',
  '.local/lib',
  '.local/pipx/venvs',
  '.local/share/pipx/venvs',
  '.local/share/uv/python',
  '.local/share/uv/tools',
]

/** Finds a program that the runner itself starts. Skips any that a model could have put on the PATH. */
export function trustedProgram(name: string, tainted: readonly string[]): string | undefined {
  return searchPath(process.env.PATH)
    .map((folder) => path.join(folder, name))
    .find((file) => isTrusted(file, tainted) && fs.statSync(file).isFile())
}

/**
 * The environment for a trusted program. Drops library paths that a model could write to, such as an empty one (cwd).
 */
export function trustedEnv(tainted: readonly string[]): NodeJS.ProcessEnv {
  const libraries = searchPath(process.env.LD_LIBRARY_PATH).filter((folder) => isTrusted(folder, tainted))
  return { ...process.env, LD_LIBRARY_PATH: libraries.join(path.delimiter) }
}

/** What a command must see of the system and of the toolchains on its path, and the links that lead there. */
export function programFolders(
  PATH: string | undefined,
  home: string,
  tainted: readonly string[],
): { programs: string[]; links: Link[] } {
  const isTooWide = (folder: string): boolean =>
    [home, path.join(home, '.local'), '/tmp'].some((own) => isWithin(folder, own))
  const installationAround = (bin: string): string[] => {
    const prefix = path.dirname(bin)
    const isInstallation =
      /^(s?bin|shims)$/.test(path.basename(bin)) &&
      SIGNS_OF_INSTALLATION.some((sign) => fs.existsSync(path.join(prefix, sign)))
    return isInstallation ? [prefix] : []
  }

  const bins = searchPath(PATH)
  // A virtual environment's Python links to its base. A model may have made the link, so follow it only to a Python.
  const pythons = bins
    .map((bin) => path.join(bin, 'python3'))
    .filter((file) => fs.existsSync(file) && /\/bin\/python[\d.]*t?$/.test(realPath(file)))
    .map(trace)
  const traced = [
    ...SYSTEM,
    '/etc/resolv.conf',
    ...TOOLCHAIN_FOLDERS.map((folder) => path.join(home, folder)),
    ...bins.filter((bin) => isTrusted(bin, tainted)).flatMap((bin) => [bin, ...installationAround(realPath(bin))]),
    ...pythons.flatMap(({ real }) => installationAround(path.dirname(real))),
  ]
    .filter((folder) => isTrusted(folder, tainted))
    .map(trace)
    .filter(({ real }) => !isTooWide(real))
  // A project's own Python environment lies where a model may write. With no link on the way, it leads nowhere else.
  const environments = bins
    .map((bin) => trace(path.dirname(bin)))
    .filter(({ real }) => SIGNS_OF_ENVIRONMENT.some((sign) => fs.existsSync(path.join(real, sign))))
    .filter(
      ({ real, links }) =>
        !isTooWide(real) &&
        !tainted.includes(real) &&
        !isInAny(
          tainted,
          links.map((link) => link.path),
        ),
    )
  return {
    programs: [...[...traced, ...environments].map(({ real }) => real), process.execPath],
    links: [...traced, ...environments, ...pythons].flatMap(({ links }) => links),
  }
}

function searchPath(PATH = ''): string[] {
  return PATH.split(path.delimiter).filter((folder) => path.isAbsolute(folder))
}

/** Whether this path exists, and neither it nor any link on the way is in a folder that a model can write to. */
function isTrusted(file: string, tainted: readonly string[]): boolean {
  if (!fs.existsSync(file)) return false
  const { real, links } = trace(file)
  return !isInAny(tainted, [real, ...links.map((link) => link.path)])
}

function isInAny(folders: readonly string[], files: readonly string[]): boolean {
  return files.some((file) => folders.some((folder) => isWithin(folder, file)))
}
