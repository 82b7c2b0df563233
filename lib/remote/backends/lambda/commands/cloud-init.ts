import { connect } from '../../../ssh/index.js'
import type { Target } from '../../../targets.js'
import type { KeyPair } from '../keys.js'

/** Ubuntu 24.04 denies user namespaces to a program that has no AppArmor profile. */
const ALLOW_BUBBLEWRAP =
  '[ ! -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ] || ' +
  "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | apparmor_parser -r"

/** The `user_data` that installs this host key, and no other, and a sandbox on a new machine. */
export function cloudInit(hostKey: KeyPair): string {
  const lines = hostKey.private.trim().split('\n')
  return [
    '#cloud-config',
    'ssh_deletekeys: true',
    'ssh_keys:',
    '  ed25519_private: |',
    ...lines.map((line) => `    ${line}`),
    `  ed25519_public: ${hostKey.public}`,
    'packages: [bubblewrap]',
    `runcmd: ${JSON.stringify([['sh', '-c', ALLOW_BUBBLEWRAP]])}`,
    '',
  ].join('\n')
}

/** sshd answers before cloud-init has installed its packages. Returns the exit code of the wait. */
export async function awaitCloudInit(target: Target, signal: AbortSignal): Promise<number | null> {
  const link = await connect(target, { signal })
  try {
    const { stdin, done } = await link.exec(['sh', '-c', 'cloud-init status --wait >/dev/null'])
    stdin.end()
    return (await done).code
  } finally {
    link.close()
  }
}
