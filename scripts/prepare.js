// Builds a checkout, after `npm install` and before `npm pack`.
//
// To install from a git URL, npm runs `npm install` in a temporary clone. Under `-g` it lets that command inherit `-g`. So the
// clone gets no packages to build with, and is itself linked into the global folder, in place of what npm was unpacking there.
// This runs twice then: it installs the packages the first time, and puts that folder back the second.
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'

const {
  npm_config_global: isGlobal,
  npm_config_global_prefix: prefix,
  _PACOTE_NO_PREPARE_: isInnerInstall,
} = process.env
const npm = (args, cwd) =>
  execFileSync('npm', [...args, '--global=false', '--location=project'], { cwd, stdio: ['ignore', 2, 2] })
const installed = path.join(prefix ?? '', 'lib/node_modules/stepbook')
const isTemporaryClone = isGlobal === 'true' && /\/git-clone\w+$/.test(process.cwd())

if (isTemporaryClone && isInnerInstall) npm(['ci', '--prefix', '.', '--include=dev', '--ignore-scripts'])
npm(['run', '--silent', 'build'])

if (isTemporaryClone && !isInnerInstall && fs.existsSync(installed) && fs.realpathSync(installed) === process.cwd()) {
  fs.unlinkSync(installed)
  fs.mkdirSync(installed)
  for (const name of ['package.json', 'package-lock.json']) fs.copyFileSync(name, path.join(installed, name))
  npm(['ci', '--prefix', installed, '--omit=dev', '--omit=peer', '--ignore-scripts'], installed)
  fs.rmSync(path.join(installed, 'package-lock.json'))
}
