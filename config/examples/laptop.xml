<!-- A laptop: cool, quiet, and never on the battery. Join a lab with "pleatctl join". -->
<config>
  <user v='Anonymous'/>

  <pause-on-battery v='true'/>
  <power v='medium'/>
  <max-temperature v='70'/>

  <!-- Ease off while you type. -->
  <active-usage v='30'/>

  <!-- Leave room on a shared connection. -->
  <max-upload-rate v='500K'/>
</config>
