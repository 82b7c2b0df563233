import path from 'node:path'
import { isShown, type Policy } from './policy.js'

const SECRET_NAMES = [
  /^\.env(rc)?$|\.env$|^\.env\.(?!(.*\.)?(example|sample|template)$)/i,
  /\.(pem|key|p12|pfx|jks|keystore)$/i,
  /^id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)/i,
  /^\.(netrc|npmrc|pypirc|pgpass|git-credentials|ssh|aws|gnupg|kube)$/i,
  /^(credentials|kaggle)\.json$/i,
  // The journals of other runs contain whatever those runs read.
  /^\.stepbook$/i,
]

/** Whether files and folders of this name usually hold secrets. */
export function isSecretName(name: string): boolean {
  return SECRET_NAMES.some((pattern) => pattern.test(name))
}

/** Whether a file or folder is hidden for its own name. */
export function isSecret(policy: Policy, file: string): boolean {
  return isSecretName(path.basename(file)) && !isShown(policy, file)
}

/** Whether git would treat this name as `.git`, including on a case-insensitive file system. */
export function isGitName(name: string): boolean {
  return name.toLowerCase() === '.git'
}
