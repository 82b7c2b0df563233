import fs from 'node:fs'
import path from 'node:path'
import { KEY_VARIABLES } from '../providers/index.js'

/** Variables that programs need to find their toolchain, use the user's locale and limit their CPU and GPU use. */
const SAFE_VARIABLES = new Set(
  [
    'PATH HOME USER LOGNAME LANG LANGUAGE TZ TERM NO_COLOR CI',
    'VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION JAVA_HOME GOROOT CUDA_HOME LD_LIBRARY_PATH',
    'CUDA_VISIBLE_DEVICES OMP_NUM_THREADS',
  ].flatMap((names) => names.split(' ')),
)

/** The variables that a command inherits: all but provider keys, or, given `allowed`, only those and a safe set. */
export function inheritedFrom(env: NodeJS.ProcessEnv, allowed?: readonly string[]): NodeJS.ProcessEnv {
  const passes = (name: string): boolean =>
    allowed
      ? SAFE_VARIABLES.has(name) || name.startsWith('LC_') || allowed.includes(name)
      : !KEY_VARIABLES.includes(name)
  return Object.fromEntries(Object.entries(env).filter(([name]) => passes(name)))
}

/** Puts the workspace's virtual environment first on the path, and the running Node last. */
export function withToolchains(env: NodeJS.ProcessEnv, workspace: string): NodeJS.ProcessEnv {
  const venv = path.join(workspace, '.venv')
  const hasVenv = fs.existsSync(path.join(venv, 'bin'))
  const folders = [hasVenv && path.join(venv, 'bin'), env.PATH ?? '/usr/bin:/bin', path.dirname(process.execPath)]
  return { ...env, ...(hasVenv && { VIRTUAL_ENV: venv }), PATH: folders.filter(Boolean).join(path.delimiter) }
}
