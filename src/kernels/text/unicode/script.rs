//! The writing system that a character belongs to.

use millrace_exec::{Kernel, Setup, kernel};
use millrace_kernels_core::widen;
use millrace_tensor::Result;
use unicode_script::{Script, UnicodeScript};

/// ISO 15924 names, in the order of the numbers that ICU gives them.
const NAMES: &str = "\
    Zyyy Zinh Arab Armn Beng Bopo Cher Copt Cyrl Dsrt Deva Ethi Geor Goth Grek Gujr Guru Hani \
    Hang Hebr Hira Knda Kana Khmr Laoo Latn Mlym Mong Mymr Ogam Ital Orya Runr Sinh Syrc Taml \
    Telu Thaa Thai Tibt Cans Yiii Tglg Hano Buhd Tagb Brai Cprt Limb Linb Osma Shaw Tale Ugar \
    Hrkt Bugi Glag Khar Sylo Talu Tfng Xpeo Bali Batk Blis Brah Cham Cirt Cyrs Egyd Egyh Egyp \
    Geok Hans Hant Hmng Hung Inds Java Kali Latf Latg Lepc Lina Mand Maya Mero Nkoo Orkh Perm \
    Phag Phnx Plrd Roro Sara Syre Syrj Syrn Teng Vaii Visp Xsux Zxxx Zzzz Cari Jpan Lana Lyci \
    Lydi Olck Rjng Saur Sgnw Sund Moon Mtei Armi Avst Cakm Kore Kthi Mani Phli Phlp Phlv Prti \
    Samr Tavt Zmth Zsym Bamu Lisu Nkgb Sarb Bass Dupl Elba Gran Kpel Loma Mend Merc Narb Nbat \
    Palm Sind Wara Afak Jurc Mroo Nshu Shrd Sora Takr Tang Wole Hluw Khoj Tirh Aghb Mahj Ahom \
    Hatr Modi Mult Pauc Sidd Adlm Bhks Marc Newa Osge Hanb Jamo Zsye Gonm Soyo Zanb Dogr Gong \
    Maka Medf Rohg Sogd Sogo Elym Hmnp Nand Wcho Chrs Diak Kits Yezi";

/// The number of `Zzzz`, which also stands for the scripts that are newer than TensorFlow's ICU.
const UNKNOWN: i32 = 103;

pub(super) fn prepare(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let mut numbers = [UNKNOWN; 256];
    for (number, name) in (0..).zip(NAMES.split(' ')) {
        if let Some(script) = Script::from_short_name(name) {
            numbers[script as usize] = number;
        }
    }
    kernel(move |cx, inputs| {
        let scripts = widen::map(cx, &inputs[0], |code: i32| {
            match char::from_u32(code as u32) {
                Some(character) => numbers[character.script() as usize],
                None if (0xd800..0xe000).contains(&code) => UNKNOWN,
                None => -1,
            }
        });
        Ok(scripts?.into())
    })
}
