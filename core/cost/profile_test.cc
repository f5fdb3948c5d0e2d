#include "core/cost/profile.h"

#include "tests/testing.h"
#include "tools/files/write.h"

namespace placelab {
namespace {

std::string t4_with(std::string_view old_text, std::string_view new_text) {
  std::string json = to_json(load_profile("t4"));
  return json.replace(json.find(old_text), old_text.size(), new_text);
}

TEST(Profile, EveryBuiltInOneSurvivesARoundTrip) {
  EXPECT_THAT(builtin_profiles(), ElementsAre("t4", "l4", "v100", "a100", "h100"));
  for (const std::string& name : builtin_profiles()) {
    const std::string json = to_json(load_profile(name));
    EXPECT_EQ(to_json(parse_profile(json)), json);
  }
}

TEST(Profile, NamesWhatIsWrong) {
  EXPECT_ERROR(load_profile("t5"), "NotFound: .*'t5'.*built-in ones are t4");
  EXPECT_ERROR(parse_profile("{"), "not JSON: .*line 1");
  EXPECT_ERROR(parse_profile("[]"), "must be a JSON object");
  EXPECT_ERROR(parse_profile(std::string(1000, '[')), "nested more than 100");
  EXPECT_ERROR(parse_profile(t4_with("\"format\": 1", "\"format\": 2")), "format is 2");
  EXPECT_ERROR(parse_profile(t4_with("\"sms\": 40.0", "\"sms\": 0")), "'gpu.sms' must be a number");
  EXPECT_ERROR(parse_profile(t4_with("\"sms\": 40.0", "\"sms\": \"40\"")),
               "'gpu.sms' must be a number");
  EXPECT_ERROR(parse_profile(t4_with("\"sms\"", "\"smz\"")), "'gpu.sms' is missing");
  EXPECT_ERROR(parse_profile(t4_with("\"sms\"", "\"smz\": 1, \"sms\"")),
               "'gpu.smz' is not a field");
  EXPECT_ERROR(parse_profile(t4_with("\"sms\"", "\"sms\": 1, \"sms\"")), "given twice");
  EXPECT_ERROR(parse_profile(t4_with("30000.0", "3e20")), "'cpu.gb_per_s'");
}

TEST(Profile, IsReadAsWindowsSavesIt) {
  const std::string path = ::testing::TempDir() + "placelab_profile_test.json";
  const std::string json = to_json(load_profile("l4"));
  std::string wide = "\xff\xfe";
  for (const char c : json) wide += {c, '\0'};
  for (const std::string& saved : {"\xef\xbb\xbf" + json, wide}) {
    write_file(path, saved);
    EXPECT_EQ(to_json(load_profile(path)), json);
  }
  std::remove(path.c_str());
  EXPECT_ERROR(write_file(path + "/in/no/folder", json), "cannot write .*No such file");
}

TEST(Curve, IsLinearOnLogAxes) {
  const Curve curve{{{10, 1}, {1000, 100}}};
  EXPECT_DOUBLE_EQ(curve.at(1), 1);
  EXPECT_DOUBLE_EQ(curve.at(100), 10);
  EXPECT_DOUBLE_EQ(curve.at(1e9), 100);
}

}  // namespace
}  // namespace placelab
