"""Where each file is published, and its checksum."""

from typing import NamedTuple


class Remote(NamedTuple):
    folder: str
    sha256: str | None  # None where only the values are known: the reader checks shape and class counts.
    name: str | None = None  # The publisher's, where ours differs.


_GITHUB = "https://raw.githubusercontent.com"
_JDA = f"{_GITHUB}/AngryCarrot/JDA/12167daf32b01a07b85fdfa3db57a42b3be7eefe/data"
_ISOLET = f"{_GITHUB}/ma-xu/L21FS/b9d4e8eb7f6d7b5ccc62f9e638bdaef798b62e5e/data"
_CMMS = f"{_GITHUB}/LeiTian-qj/CMMS/1c7c45b858bd400b25c132d178c8e2f603074afc/data"
_WINE = f"{_GITHUB}/zygmuntz/wine-quality/5896f43e4ef7f64ac83a8e85a93fcc03293c0347/winequality"
_BANKING = (
    f"{_GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
)
_HEART = (
    f"{_GITHUB}/hiteshwarsingh1/HeartDisease-Prediction/b791ec9e8730124a4f3e68d903935cd7d38dcf60/Datasets"
)
_DITTO = f"{_GITHUB}/megagonlabs/ditto/52985564a93fb11308439516d3e17a033d43ec8f"
_ABT_BUY = f"{_DITTO}/data/er_magellan/Textual/Abt-Buy"
_XQUAD = f"{_GITHUB}/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285"
_CONALA = f"{_GITHUB}/yuxiang2/CoNaLa/ef779b8fcdf23997ae7e8a2e0e039ba08c81ffda/corpus"
_USPS = "https://hastie.su.domains/ElemStatLearn/datasets"

REMOTES = {
    "letter.data.gz": Remote("http://ai.stanford.edu/~btaskar/ocr", None),
    "zip.train.gz": Remote(_USPS, None),
    "zip.test.gz": Remote(_USPS, None),
    "banking77_train.csv": Remote(
        _BANKING, "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b", "train.csv"
    ),
    "banking77_test.csv": Remote(
        _BANKING, "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d", "test.csv"
    ),
    "heart_cleveland.data": Remote(
        _HEART, "a8a74af09afc967d70c5564d46f2211aedddb00e0498ff1ebf91b0de03b729aa", "processed.cleveland.data"
    ),
    "heart_hungarian.data": Remote(
        _HEART, "753e06f36272bcd2b7d8366f3414682e7b5c1d731c4a7957d1a4da67c822633b", "processed.hungarian.data"
    ),
    "heart_switzerland.data": Remote(
        _HEART,
        "eff77adf92b1cb7c01de5e4a8051734b8d368463d16ce591ca51fca79191f6e2",
        "processed.switzerland.data",
    ),
    "heart_va.data": Remote(
        _HEART, "3b4d4e3eb2d460196afcf21778b62e63dde0986fcfdb52004fce2620cc8e7f58", "processed.va.data"
    ),
    "abt_buy_train.txt": Remote(
        _ABT_BUY, "c1370966c08c246e9cf844b7cd2cf580b2559e9831f1eb3cca560fd53c1bcbb2", "train.txt"
    ),
    "abt_buy_valid.txt": Remote(
        _ABT_BUY, "14b2c80673434b852febacd1a741c89e2ca0aba1658f4420efe4cbb46f4ef607", "valid.txt"
    ),
    "abt_buy_test.txt": Remote(
        _ABT_BUY, "df323df317af4ca33132e3c3a666983c5cbc69ef517f61df18f381b4d1662352", "test.txt"
    ),
    "xquad.en.json": Remote(_XQUAD, "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29"),
    "xquad.de.json": Remote(_XQUAD, "990b5d746746ed65ed4702ea5f35f99ffa4e2f1c390c07d003642acd937916f9"),
    "conala_train.json": Remote(
        _CONALA, "53328444a02a17c596388f8ec37cee7912a8b6d9f6a4bd1f50d65611caac85eb", "train.json"
    ),
    "conala_test.json": Remote(
        _CONALA, "9b6a7617c579adbd745c3530c3ea6b66733968a0b82a89905bdc5660b9b24e22", "test.json"
    ),
    "COIL_1.mat": Remote(_JDA, "5001c5bcef8d95217d66a08bdccbcaae2bc8cd3142540ed4ec38ca0796342534"),
    "Caltech10_SURF_L10.mat": Remote(
        _JDA, "4f9334c8ced489d5054de97a5fd51a61f017f3bcd1f38c9a85c6d78cb9d7bda5"
    ),
    "Isolet1.mat": Remote(_ISOLET, "f643c3cbd2669e1e9a6110943fcf538cfc209db384f3387d33acbbe550376765"),
    "Isolet2.mat": Remote(_ISOLET, "f69ca6b76d196a5778d1883ec7f18a2b97c620507675cd229c4e65fbb28c9037"),
    "Isolet3.mat": Remote(_ISOLET, "1d1f991f0a1b9e9decd73779ff595d7f66e4da47cac655f71fd350d2028106b7"),
    "Isolet4.mat": Remote(_ISOLET, "c676e6d11ef3b6ca17cd38c3cd9a44299fb5681a5ed8460adf821074d0af4fcd"),
    "MSRC_vs_VOC.mat": Remote(
        f"{_CMMS}/MSRC-VOC2007", "894d241f15d1b10e847ec23e32cfa98c20bac01ad2d3b0767983923d8a7dfd81"
    ),
    "USPS_vs_MNIST.mat": Remote(_JDA, "77d2df99e2aab8a722c8d4ff7c93a92d8b29d409a065f12e972168d1089e2971"),
    "amazon_SURF_L10.mat": Remote(_JDA, "df32548b994e18d364c99e1f317e1fae100597259f0423a41b90f4f68187bb1f"),
    "dslr_SURF_L10.mat": Remote(_JDA, "44d673c68e1d07b837893aa74dba3b986e4a6cc3fd66f0dd357683bdef059216"),
    "dslr_decaf.mat": Remote(
        f"{_CMMS}/Office-Caltech10", "42443f5e82e98cbe6304cacdba905e24c8430ed977b3d6b7b279f088b76e108f"
    ),
    "isolet5.mat": Remote(_ISOLET, "a3849f6c0a9d0e0ed55dde15eb8ae8f4ba94df79b9fc260d00c28b8695d48600"),
    "webcam_SURF_L10.mat": Remote(_JDA, "a6a9c78b4b7181dfbb58bcfd351d4ebd737f171c31247b8884948aa156d3f700"),
    "webcam_decaf.mat": Remote(
        f"{_CMMS}/Office-Caltech10", "e42207580fb1fadd3adba2504e1d8cff9620f464fca7536f9d7093f84c1459a3"
    ),
    "winequality-red.csv": Remote(_WINE, "4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e"),
    "winequality-white.csv": Remote(
        _WINE, "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836"
    ),
}
