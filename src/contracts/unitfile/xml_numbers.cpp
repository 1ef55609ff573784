#include "xml_numbers.h"

#include <cctype>
#include <cmath>
#include <cstdlib>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::unitfile {
namespace {

// Without any digits that end a name. An attribute in neither list is text, or unknown to OpenMM.
constexpr std::string_view kWholeNames =
    " GeneralizedKirkwoodIncludeCavityTerm GeneralizedKirkwoodTanhRescaling accepted acceptor "
    "alchemicalMethod"
    " atomX atomY atomZ attempted axisType b chainLength chiralCheckAtomIndex computationType"
    " constantPotentialMethod currentIntegrator dim dispersionCorrection donor dpmeGridX dpmeGridY dpmeGridZ"
    " exceptionsUsePeriodic forceGroup frequency g gridIndex groups hasSubsystemThermostats "
    "includeDirectSpace"
    " index integrationForceGroups isAlchemical ivIndex ljnx ljny ljnz map method multipoleAtomX "
    "multipoleAtomY"
    " multipoleAtomZ mutualInducedMaxIterations nonbondedMethod numMTS numYS nx ny nz p particle particles"
    " particlesPerSet periodic periodicity permutationMode pi pj pmeGridX pmeGridY pmeGridZ polarizationType"
    " potentialFunction randomSeed recipForceGroup rigidScaling scalex scaley scalez size stepCount steps"
    " useBoxVectors useChargeConstraint useLongRangeCorrection usePreconditioner useSwitchingFunction "
    "useTypes"
    " usesPeriodic version xparticle xsize xymode yparticle ysize zmode zsize ";
constexpr std::string_view kRealNames =
    " Awater Dispoff Epsh Epso GeneralizedKirkwoodDescreenOffset GeneralizedKirkwoodDielectricOffset"
    " GeneralizedKirkwoodProbeRadius GeneralizedKirkwoodSoluteDielectric GeneralizedKirkwoodSolventDielectric"
    " GeneralizedKirkwoodSurfaceAreaFactor GeneralizedKirkwoodTanhB KineticEnergy PotentialEnergy Rminh Rmino"
    " Rxx Rxy Rxz Ryx Ryy Ryz Rzx Rzy Rzz Shctd Slevy VdwCutoff a aEwald alpha c cgTolerance charge"
    " chargeConstraintTarget collisionFrequency constraintTolerance coreCharge ctScale cutoff cutoffDistance"
    " cutoffFrequency d d0x d0y d0z d1x d1y d1z damp damping ddScale default defaultAdaptationRate"
    " defaultCutoff defaultFriction descreenRadius dispScale dmScale dpmeAlpha drudeFriction drudeTemperature"
    " e eps epsilon errorTol ewaldErrorTolerance ewaldTolerance ex ey ez f friction fx fxy fy gaussianWidth k"
    " ljAlpha mass max maxDrudeDistance maxStepSize maximumPairDistance min mmScale moveSize"
    " mutualInducedTargetEpsilon n neckFactor param pauliAlpha pauliK pauliQ phase pmeAlpha polarity"
    " polarizability pos position potential pressure pressurex pressurey pressurez q r radius rate"
    " reductionFactor relativeCollisionFrequency relativeTemperature repScale rfDielectric scale scaleFactor"
    " segmentLength sig sigma soluteDielectric solventDielectric stepSize surfaceAreaEnergy surfaceTension"
    " switchingDistance sx sy sz temperature thole thomasFermiScale time v value velocity vx vy vz w wc "
    "weight"
    " wo wx wy x xmax xmin y ymax ymin z zmax zmin ";

/// The same name can mean an atom in one element and a coefficient in another.
ValueKind kind_in(const XmlElement& element, std::string_view attribute, const char* value, ValueKind usual) {
  const std::string& name = element.name();
  if (name == "Parameters" || name == "GlobalVariables") {
    return ValueKind::kReal;
  }
  if (usual == ValueKind::kWhole && ((name == "Particle" && attribute.size() == 2 && attribute[0] == 'p') ||
                                     (attribute == "frequency" && element.type() == "AndersenThermostat"))) {
    return ValueKind::kReal;
  }
  // An object's type is its class, and any other is a number.
  if ((attribute == "type" || attribute == "type1" || attribute == "type2") &&
      std::isdigit(static_cast<unsigned char>(*value)) != 0) {
    return ValueKind::kWhole;
  }
  return usual;
}

}  // namespace

std::optional<double> xml_number(const char* text) {
  if (const std::optional<double> number = parse_number<double>(text)) {
    return number;
  }
  // Slower, but also takes spaces, a plus sign and numbers out of range.
  char* end = nullptr;
  const double number = std::strtod(text, &end);
  return end != text && trim(end).empty() ? std::optional(number) : std::nullopt;
}

ValueKind usual_kind_of(std::string_view attribute) {
  const std::string word =
      fmt::format(" {} ", attribute.substr(0, attribute.find_last_not_of("0123456789") + 1));
  if (kWholeNames.find(word) != std::string_view::npos) {
    return ValueKind::kWhole;
  }
  return kRealNames.find(word) != std::string_view::npos ? ValueKind::kReal : ValueKind::kText;
}

std::optional<std::string> misspelling_of(std::string_view attribute) {
  // Shorter names lie too close to one another.
  constexpr std::size_t kShortest = 7;
  static const std::vector<std::string> names = split(fmt::format("{}{}", kWholeNames, kRealNames));
  return attribute.size() >= kShortest && usual_kind_of(attribute) == ValueKind::kText
             ? closest_match(attribute, names)
             : std::nullopt;
}

void check_value(const XmlElement& element, std::string_view attribute, const char* value, ValueKind usual,
                 Values asked) {
  const ValueKind kind = kind_in(element, attribute, value, usual);
  const bool must_be_finite = asked == Values::kWholeAndFinite && attribute != "name";
  if (kind == ValueKind::kText && !must_be_finite) {
    return;
  }
  const std::optional<double> number = xml_number(value);
  if (must_be_finite && !std::isfinite(number.value_or(0))) {
    throw Error("<{}> has {}=\"{}\", which is not a finite number", printable(element.name(), 80),
                printable(attribute, 80), printable(value, 80));
  }
  if (kind == ValueKind::kText) {
    return;
  }
  if (number &&
      (kind == ValueKind::kReal || *number == static_cast<double>(std::strtoll(value, nullptr, 10)))) {
    return;
  }
  throw Error("<{}> has {}=\"{}\", which is not {}", printable(element.name(), 80), printable(attribute, 80),
              printable(value, 80),
              kind == ValueKind::kReal ? "a number. Write it as in 1234.5 or 1e-3, with no comma and no unit"
                                       : "a whole number. Write only digits, and 1 or 0 for true or false");
}

}  // namespace pleat::unitfile
