/** How a remote command talks to whoever called it. */
export interface RemoteOptions {
  /** The folder that holds `runs`. Default: `.stepbook` in the current folder. */
  dir?: string
  /** Aborting this cuts the connection. It stops nothing on the other machine. */
  signal?: AbortSignal
  /** Asks a person whether to trust a host key that is not yet known. Without this, such a key is refused. */
  confirm?: (question: string) => Promise<boolean>
  /** Is told of each stage, and of anything that a person should know. */
  onNote?: (message: string) => void
  /** Is told how far a transfer has got, in bytes. */
  onTransfer?: (what: string, done: number, total: number) => void
}
