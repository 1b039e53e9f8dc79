#pragma once

/// What a kernel of hopper.cu leaves out or gets wrong.
enum HopperFault {
  kNoFault,
  // Of `ring`.
  kNoInitFence,
  kNoFirstClusterBarrier,
  kNoEmptyWait,
  kNoFullWait,
  kNoWgmmaFence,
  kNoCommit,
  kNoWaitBeforeRelease,
  kNoWaitBeforeSums,
  kNoRemoteRelease,
  kNoStoreWait,
  kNoBarrierAfterStoreWait,
  kNoProxyFence,
  kNoBarrierBeforeStore,
  kNoStoreCommit,
  kNoLastStoreWait,
  kNoLastClusterBarrier,
  kBytesOfOneCopy,
  kFewerBytes,
  kMoreBytes,
  kProducerParity,
  kConsumerParity,
  kStuckParity,
  kKeptRegisters,
  kBarrierCount,
  // Of `staged`.
  kNoTileFence,
  kFenceInOneThread,
  kFenceBeforeWrite,
  kNoTileBarrier,
  kEarlyOverwrite,
  kEarlyRegisterWrite,
  kNoSecondWgmmaFence,
  // Of `exchange`.
  kNoStartBarrier,
  kNoMiddleBarrier,
  kNoEndBarrier,
  kNoAsyncStoreWait,
};
