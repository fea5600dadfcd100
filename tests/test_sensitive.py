import polars as pl
import pytest

from wayfolk.sensitive import find_unjudged, is_sensitive

SENSITIVE = """
    hiv_status, HIVpositive, HIVTest, hivstatus, 是否HIV, diabetes, hasdiabetes, Type2Diabetes,
    BMI, HealthFitness, Health&Fitness, ＨＥＡＬＴＨ, is_disabled_person, is_disabled, disability,
    cancer, hascancer, mental_health_app_disabled, device_health_and_asthma, blood_type, PHARMACY,
    dentist, muslim, ismuslim, Catholic, Jewish, hindu, place_of_worship, Buddhist Temple, race,
    race_code, customer_race, ethnicgroup, Hispanic, caste, sexual_orientation, is_gay, LGBTQ+,
    political_party, party_member, union_member, tradeunion, 医院, 女性健康, 糖尿病, 是否残疾,
    宗教信仰, 回族, 政治面貌, 性取向, 工会会员, 懷孕, Salud y bienestar, Saúde, Santé,
    Religionszugehörigkeit, Gewerkschaft, Здоровье, национальность, ヘルスケア, 건강, الصحة,
    स्वास्थ्य, agama, Sağlık
"""
HARMLESS = """
    autopay_disabled, AutopayDisabled, disabled_features, device_health, devicehealth,
    BatteryHealth, account_health_score, network_diagnostics, racing, race_game, horse race,
    trace_id, terrace, Temple Run, com.imangi.templerun, hospitality, psychedelic rock,
    psychographic_segment, archive, doctorate, Christchurch, com.weatherapp, FLUID MILK,
    spend_std, party_size, party_id, same_sex, credit_union_member, screen_orientation,
    statusindicator, jewelry, Asian Restaurant, sex, gender, nationality, 电池健康, 神庙逃亡,
    山药, 病毒查杀, 民族音乐, 社交, Juegos, Игры, ゲーム
"""


def flagged(texts, allowed=()):
    return pl.DataFrame({"text": texts}).filter(is_sensitive(pl.first(), allowed))["text"].to_list()


def listed(text):
    return [entry.strip() for entry in text.split(",")]


def test_what_tells_of_a_sensitive_subject_is_found_in_any_spelling():
    assert flagged(listed(SENSITIVE)) == listed(SENSITIVE)


def test_lookalikes_are_harmless():
    assert flagged([*listed(HARMLESS), None]) == []


def test_a_job_may_allow_a_category_in_any_letter_case():
    assert flagged(["Clinic", "Mosque"], ["clinic"]) == ["Mosque"]


@pytest.mark.parametrize(
    ("texts", "unjudged"),
    [
        (["0", "17"], ["0", "17"]),
        (["Games", "C12", "cat_4", "category 7"], ["C12", "cat_4", "category 7"]),
        (["类别3", "4bf58dd8d48988d1e0931735"], ["4bf58dd8d48988d1e0931735", "类别3"]),
        (["GMS", "HLT", "SOC"], ["GMS", "HLT", "SOC"]),
        (["Games", "News", "Tools", "TV", "RPG", "O2O", "3D", "Top 10 charts"], []),
        (["Υγεία", "สุขภาพ"], ["Υγεία", "สุขภาพ"]),
        (["Gry", "Narzędzia", "Ciąża"], ["Ciąża", "Gry", "Narzędzia"]),
        (["社交", "Игры", "Música", "Café", "ゲーム", None], []),
        (["Yes", "No"], []),
        ([], []),
    ],
)
def test_codes_and_unknown_languages_cannot_be_judged(texts, unjudged):
    assert find_unjudged(pl.Series(texts, dtype=pl.String)).to_list() == unjudged


def test_a_job_settles_codes_one_by_one_or_all_at_once():
    assert find_unjudged(pl.Series([1, 2]), ["1"]).to_list() == ["2"]
    assert find_unjudged(pl.Series([1, 2]), ["unjudged categories"]).is_empty()
