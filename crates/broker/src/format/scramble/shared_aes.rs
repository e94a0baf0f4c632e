//! AES-128 in the form in which FF1 is fastest.
//!
//! FF1 copies its cipher in every round, so this is only a reference. It encrypts one block at a
//! time, for which `aes` 0.9 first spreads its round keys over wide registers, on processors that
//! have them. That takes longer than all of FF1, so this wraps 0.8 in the traits of 0.9.

use aes::{
    Aes128Enc,
    cipher::{BlockEncrypt as _, KeyInit as _},
};
use cipher::{
    Block, BlockCipherEncBackend, BlockCipherEncClosure, BlockCipherEncrypt, BlockSizeUser, InOut,
    Key, KeyInit, KeySizeUser, ParBlocksSizeUser,
    consts::{U1, U16},
};

/// Like the format that holds it, it lasts as long as the process.
#[derive(Clone)]
pub(super) struct SharedAes(&'static Aes128Enc);

impl KeySizeUser for SharedAes {
    type KeySize = U16;
}

impl BlockSizeUser for SharedAes {
    type BlockSize = U16;
}

impl ParBlocksSizeUser for SharedAes {
    type ParBlocksSize = U1;
}

impl KeyInit for SharedAes {
    fn new(key: &Key<Self>) -> SharedAes {
        SharedAes(Box::leak(Box::new(Aes128Enc::new(&key.0.into()))))
    }
}

impl BlockCipherEncBackend for SharedAes {
    #[inline]
    fn encrypt_block(&self, mut block: InOut<'_, '_, Block<Self>>) {
        let mut bytes = block.get_in().0.into();
        self.0.encrypt_block(&mut bytes);
        block.get_out().0 = bytes.into();
    }
}

impl BlockCipherEncrypt for SharedAes {
    #[inline]
    fn encrypt_with_backend(&self, work: impl BlockCipherEncClosure<BlockSize = U16>) {
        work.call(self);
    }
}
