// The files that carry a run from one machine to another.
export { artifactsOf, describeArtifacts, placeArtifacts } from './artifacts.js'
export {
  bytesOf,
  changedMeanwhile,
  fileEntrySchema,
  keepOnly,
  linkOrCopy,
  listFolder,
  missingFrom,
  namesIn,
  safeName,
  sizeOf,
  writeFileEntry,
  type FileEntry,
} from './files.js'
export {
  ARTIFACTS,
  bundlesIn,
  FLOW_BUNDLE,
  Payload,
  PAYLOAD_JOURNAL,
  seed,
  stateIn,
  TRANSIT,
  unpack,
  workspaceDigestOf,
} from './payload.js'
